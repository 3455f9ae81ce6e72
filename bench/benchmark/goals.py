"""How Dripstone's time should compare with that of the fastest other entrant."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Speedup:
    at_least: float

    def __str__(self) -> str:
        return f"at least {self.at_least:g}x as fast"

    def ratio(self, own_seconds: float, other_seconds: float) -> float:
        return other_seconds / own_seconds

    def is_met_by(self, ratio: float) -> bool:
        return ratio >= self.at_least


@dataclass(frozen=True)
class Cost:
    at_most: float

    def __str__(self) -> str:
        return f"at most {self.at_most:g}x as long"

    def ratio(self, own_seconds: float, other_seconds: float) -> float:
        return own_seconds / other_seconds

    def is_met_by(self, ratio: float) -> bool:
        return ratio <= self.at_most


@dataclass(frozen=True)
class Budget:
    """The ratio is to the time allowed, which needs no other entrant unless it grows with theirs."""

    seconds: float
    times_other: float = 0

    def __str__(self) -> str:
        return f"under {self.seconds:g} s" + (f" plus {self.times_other:g}x the other's" if self.times_other else "")

    def ratio(self, own_seconds: float, other_seconds: float) -> float:
        return own_seconds / (self.seconds + self.times_other * other_seconds)

    def is_met_by(self, ratio: float) -> bool:
        return ratio < 1


Goal = Speedup | Cost | Budget
