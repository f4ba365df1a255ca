"""What a search ranks its trials by."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Objective:
    """The scalar that a search minimizes or maximizes."""

    name: str
    maximize: bool = False

    @classmethod
    def parse(cls, text: str) -> "Objective":
        """Reads Guild's notation, in which a leading `-` maximizes."""
        return cls(text.removeprefix("-"), text.startswith("-"))

    def __str__(self) -> str:
        return f"-{self.name}" if self.maximize else self.name

    @property
    def mode(self) -> str:
        return "max" if self.maximize else "min"

    def loss(self, value: float) -> float:
        """The value on a scale where lower is always better."""
        return -value if self.maximize else value
