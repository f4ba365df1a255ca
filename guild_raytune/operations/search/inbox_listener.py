"""The listener that passes a search's inbox on to its controller."""

from guild_raytune.core.errors import UsageError
from guild_raytune.plan import changes, rules
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting import formatting
from guild_raytune.reporting.console.printer import Console
from guild_raytune.search import notifications as told
from guild_raytune.search.commands import Add, CommandQueue
from guild_raytune.store import inbox
from guild_raytune.store.search import SearchRecord


class Steering:
    """A kill at any point leaves each request applied once.

    An addition is offered again at each start, and the controller passes over a position that it
    has. A change is stored together with the mark that it was taken.
    """

    def __init__(
        self, plan: Plan, search: SearchRecord, commands: CommandQueue, console: Console
    ) -> None:
        self._plan, self._search, self._commands, self._console = plan, search, commands, console
        self._read = 0

    def __call__(self, notification: told.Notification) -> None:
        if isinstance(notification, told.Tick):
            self.take()

    def take(self) -> None:
        for request in inbox.read(self._search.run, self._read):
            self._read = request.number
            if request.kind == "add":
                self._commands.put(Add(-request.number, request.values))
            if request.number > self._search.data.commands_taken:
                self._console.say(self._apply(request))
                self._search.note_taken(request.number)

    def _apply(self, request: inbox.Request) -> str:
        """Returns the line for the log."""
        values = request.values
        if request.kind == "add":
            return f"Added {formatting.flags(values, self._plan.varied(values))}"
        try:
            rules.check(changed := self._plan.after_set(values))
            changes.check(self._plan, changed)
        except UsageError as error:  # a restart has changed other options since it was accepted
            return f"Warning: {formatting.flags(values, values)} is not applied, since {error}"
        self._plan.become(changed)
        return f"Set {formatting.flags(values, values)}"
