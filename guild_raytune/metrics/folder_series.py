"""Chooses the TensorBoard folder that holds a metric which the search judges."""

import re
from pathlib import Path


class FolderSeries:
    def __init__(self, metric: str) -> None:
        """The metric is named as `TAG` or `FOLDER#TAG`."""
        self.metric = metric
        self._wanted, _, self.tag = metric.rpartition("#")
        self._folders: list[str] = []  # that fit it

    def takes(self, folder: str) -> bool:
        if folder not in self._folders and self._fits(folder):
            self._folders.append(folder)
        return [folder] == self._folders[:1]

    def _fits(self, folder: str) -> bool:
        """By the start of its path, as in Guild, or by the end. A folder within the first is no
        rival to it, since `add_hparams` repeats a last value there."""
        first = next(iter(self._folders), None)
        if first is not None and (first == self._wanted or Path(folder).is_relative_to(first)):
            return False
        ends_so = re.search(rf"[\W_]{re.escape(self._wanted)}$", folder)
        return folder.startswith(self._wanted) or bool(ends_so)

    @property
    def problem(self) -> str:
        """Why the metric cannot be read from these files."""
        if len(self._folders) < 2:
            return ""
        names = " or ".join(f"{folder}#{self.tag}" for folder in sorted(self._folders))
        return (
            f"'{self.metric}' is in several TensorBoard folders, and could mean {names}. Start "
            "a search that names one of them. The end of its folder will do."
        )
