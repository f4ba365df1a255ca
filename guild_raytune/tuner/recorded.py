"""Finds the Guild run of a Tune trial that was recorded before, even if its folder was renamed."""

from guild_raytune.core.values import as_flags
from guild_raytune.store.search import SearchRecord
from guild_raytune.tuner import importer
from guild_raytune.tuner.recorder import origin
from guild_raytune.tuner.stored import StoredTrial


class RecordedTrials:
    def __init__(self) -> None:
        searches = [search for search in SearchRecord.all() if search.data.kind != "command"]
        self._names = {search.run.operation for search in searches if search.data.kind == "import"}
        self._by_origin = {t.data.origin: (search, t) for search in searches for t in search.trials}
        self._by_id = {
            t.run.get("tune_trial_id"): t.data.origin for _, t in self._by_origin.values()
        }

    def origin_of(self, trial: StoredTrial) -> str:
        """The origin under which the trial was recorded, or else a new origin."""
        own = origin(trial.folder.parent.name, trial.folder.name)
        if own in self._by_origin:
            return own
        trial_id = trial.first.get("trial_id", "")
        renamed = [origin(name, trial.folder.name) for name in self._names]
        for other in (self._by_id.get(str(trial_id)), *renamed):
            if other and other in self._by_origin and self._is_same(other, trial):
                return other
        return own

    def _is_same(self, known: str, trial: StoredTrial) -> bool:
        search, record = self._by_origin[known]
        if search.data.kind == "import" and trial.results:
            return bool(record.data.attempts[0]["started"] == importer.start_of(trial))
        return as_flags(trial.config) == record.data.flags

    def search_of(self, origins: list[str]) -> SearchRecord | None:
        return next((self._by_origin[each][0] for each in origins if each in self._by_origin), None)
