"""The listener that passes a search's inbox on to its controller."""

from collections.abc import Callable

from guild_raytune.compat.guild.operation import store_plan
from guild_raytune.core.errors import UsageError
from guild_raytune.reporting import formatting
from guild_raytune.reporting.console import Console
from guild_raytune.search import notifications as told
from guild_raytune.search import plan_rules
from guild_raytune.search.commands import Add, ChangePlan, CommandQueue
from guild_raytune.search.plan import Plan
from guild_raytune.store import inbox
from guild_raytune.store.search import SearchRecord


class Steering:
    """A kill at any point leaves each request applied once.

    An addition is offered again at each start, and the controller passes over a position that it
    has. A change is stored with the run before it is marked as taken, and is the same if repeated.
    """

    def __init__(
        self,
        plan: Plan,
        search: SearchRecord,
        commands: CommandQueue,
        console: Console,
        on_change: Callable[[Plan, int], None],
    ) -> None:
        """`on_change` gets the plan, and how many configurations have been added in all."""
        self._plan, self._search, self._commands = plan, search, commands
        self._console, self._on_change = console, on_change
        self._read = self._added = 0

    def __call__(self, notification: told.Notification) -> None:
        if isinstance(notification, told.Tick):
            self.take()

    def take(self) -> None:
        for request in inbox.read(self._search.run, self._read):
            self._read, is_new = request.number, request.number > self._search.data.commands_taken
            if request.kind == "add":
                self._added += 1
                self._commands.put(Add(-request.number, request.values))
            if is_new:
                self._console.say(self._apply(request))
                self._search.note_taken(request.number, self._plan)
            self._on_change(self._plan, self._added)

    def _apply(self, request: inbox.Request) -> str:
        """Returns the line for the log."""
        values = request.values
        if request.kind == "add":
            return f"Added {formatting.flags(values, self._plan.varied(values))}"
        try:
            plan_rules.check(plan := self._plan.changed(values))
        except UsageError as error:  # a restart has changed other options since it was accepted
            return f"Warning: {formatting.flags(values, values)} is not applied, since {error}"
        store_plan(self._search.run, plan.as_data(), plan.given_options, plan.max_trials)
        self._plan = plan
        self._commands.put(ChangePlan(plan))
        return f"Set {formatting.flags(values, values)}"
