"""What guild.yml, or Guild's reading of a script, says of how each flag is written."""

from typing import Any

from guild import op_cmd


class FlagAttributes:
    def __init__(self, command_flags: dict[str, Any], dest: str | None) -> None:
        self._flags, self._dest = command_flags, dest

    def _of(self, name: str) -> Any:
        return self._flags.get(name) or op_cmd.CmdFlag()

    def is_skipped(self, name: str) -> bool:
        return bool(self._of(name).arg_skip)

    def has_own_form(self, name: str) -> bool:
        flag = self._of(name)
        return bool(flag.arg_switch is not None or flag.arg_split or flag.arg_encoding)

    def argument_name(self, name: str) -> str:
        return self._of(name).arg_name or name

    def arguments(self, name: str, value: Any) -> list[str]:
        """As Guild writes them."""
        return op_cmd._args_for_flag(name, value, self._of(name), self._dest, [])
