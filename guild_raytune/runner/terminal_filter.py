"""Turns what a trial writes into the lines that a terminal would be left showing."""

import codecs
import re

MAX_LINE = 1 << 20  # characters; a longer line is broken

_HELD_ROWS = 24  # nested progress bars reach no further up
_ESCAPE = re.compile(r"\x1b\[\??[\d;]*[A-HJKfhlsu]")  # colours are none of these
_CONTROL = re.compile(rf"(\n|\r|\x08+|{_ESCAPE.pattern})")


class TerminalFilter:
    """Holds back only the rows that a progress bar may still redraw."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rows = [""]
        self._cursor = 0
        self._returned = False  # the next text replaces the row
        self._redrawn = False  # the rows may be those of a bar
        self._unfinished = ""  # the start of an escape sequence

    def write(self, data: bytes) -> str:
        """The lines that are now final, each with its newline."""
        text = (self._unfinished + self._decoder.decode(data)).replace("\r\n", "\n")
        cut = re.search(r"\x1b(\[\??[\d;]*)?\Z", text[-16:])
        self._unfinished = cut[0] if cut else ""
        text = text.removesuffix(self._unfinished)
        moves = "\r" in text or "\x08" in text or ("\x1b" in text and _ESCAPE.search(text))
        done = self._draw(text) if moves else self._append(text)
        if len(self._rows[self._cursor]) > MAX_LINE:
            done.append(self._apply("\n") + self.settle())
        return "".join(done)

    def _draw(self, text: str) -> list[str]:
        return [self._apply(part) for part in _CONTROL.split(text) if part]

    def _append(self, text: str) -> list[str]:
        """For text that only goes forward. Enough lines of it leave any bar behind."""
        done = []
        if self._redrawn:
            *_, rest = lines = text.split("\n", _HELD_ROWS + 1)
            if len(lines) <= _HELD_ROWS + 1:
                return self._draw(text)
            done, text = [*self._draw(text.removesuffix(rest)), self.settle()], rest
        whole, newline, self._rows[0] = (self._rows[0] + text).rpartition("\n")
        return [*done, whole, newline]

    def _apply(self, part: str) -> str:
        row = self._rows[self._cursor]
        if part == "\n":
            self._cursor, self._returned = self._cursor + 1, False
            if self._cursor == len(self._rows):
                self._rows.append("")
            if not self._redrawn:
                return self._release(self._cursor)
            if self._cursor > _HELD_ROWS:
                return self._release(1)
        elif part[0] in "\r\x08" or re.fullmatch(r"\x1b\[[01]?G", part):
            self._returned = self._redrawn = True
        elif not _CONTROL.fullmatch(part):
            self._rows[self._cursor] = part if self._returned else row + part
            self._returned = False
        elif part[-1] in "AF":
            rows_up = int(part[2:-1]) if part[2:-1].isdecimal() else 1
            self._cursor, self._redrawn = max(0, self._cursor - rows_up), True
        elif part[-1] == "K" and (self._returned or part == "\x1b[2K"):
            self._rows[self._cursor] = ""
        return ""

    def settle(self) -> str:
        """For when writing has paused: a bar rests on its top row, so those above are final."""
        lines = self._release(self._cursor)
        self._redrawn = self._rows != [""]
        return lines

    def close(self) -> str:
        self._rows[self._cursor] += self._decoder.decode(b"", final=True)
        while self._rows and not self._rows[-1].strip():
            self._rows.pop()
        return self._release(len(self._rows))

    def _release(self, count: int) -> str:
        lines, self._rows = self._rows[:count], self._rows[count:]
        self._cursor -= count
        return "".join(f"{line}\n" for line in lines)
