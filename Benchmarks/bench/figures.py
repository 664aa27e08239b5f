"""Interleaved rounds, and what is made of them."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

Value = TypeVar("Value")


def interleave(rounds: int, contestants: Mapping[str, Callable[[], Value]]) -> dict[str, list[Value]]:
    """Gives each one turn a round, and starts each round with the next, so that drift and order favour none."""
    names: list[str] = list(contestants)
    results: dict[str, list[Value]] = {name: [] for name in names}
    for number in range(rounds):
        first: int = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contestants[name]())
    return results


def rounded(value: float) -> str:
    """To three digits."""
    short: float = float(f"{value:.3g}")
    return f"{short:,.0f}" if short >= 100 else f"{short:g}"


@dataclass(frozen=True)
class Figure:
    """One contestant's value in each round."""

    name: str
    values: list[float]
    unit: str

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __str__(self) -> str:
        low, high = rounded(min(self.values)), rounded(max(self.values))
        return f"{rounded(self.median)} {self.unit}".strip() + (f" ({low} to {high})" if low != high else "")


@dataclass(frozen=True)
class Row:
    """Our figure against a bound: as it is, or as its ratio to another's. Without a bound it is only reported."""

    work: str
    ours: Figure
    other: Figure | None = None
    at_least: float | None = None
    at_most: float | None = None
    bounds_ratio: bool = True
    """Without it, the bound is on our figure even beside another's."""
    headline: str | None = None
    """Its name among the few rows that lead the page."""

    @property
    def ratio(self) -> float | None:
        """The median of the rounds' own ratios."""
        if self.other is None:
            return None
        return statistics.median(
            ours / theirs for ours, theirs in zip(self.ours.values, self.other.values, strict=True)
        )

    @property
    def result(self) -> float:
        return self.ratio if self.ratio is not None and self.bounds_ratio else self.ours.median

    @property
    def is_met(self) -> bool:
        return (self.at_least is None or self.result >= self.at_least) and (
            self.at_most is None or self.result <= self.at_most
        )

    def cells(self) -> list[str]:
        unit: str = "×" if self.other and self.bounds_ratio else f" {self.ours.unit}".rstrip()
        bounds: list[str] = [
            f"{sign} {rounded(bound)}{unit}"
            for sign, bound in (("≥", self.at_least), ("≤", self.at_most))
            if bound is not None
        ]
        return [
            self.work,
            str(self.ours),
            f"{self.other.name}: {self.other}" if self.other else "",
            "" if self.ratio is None else f"{rounded(self.ratio)}×",
            ", ".join(bounds) + ("" if self.is_met else ", **missed**"),
        ]


def table(rows: list[Row]) -> str:
    head: list[list[str]] = [["Work", "keystored", "Against", "Ratio", "Target"], ["---"] * 5]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in head + [row.cells() for row in rows])
