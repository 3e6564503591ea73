"""The laws: each one's formula, and starting values scaled to the data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from .dual import Dual


class Sizes(NamedTuple):
    params: Array
    data: Array  # tokens or examples, repeats included
    unique: Array  # of those, how many differ

    def take(self, rows: Array) -> Sizes:
        return Sizes(*(column[rows] for column in self))

    def times(self, factors: Array) -> Sizes:
        """Return one run with each of these multiples of its data."""
        return Sizes(self.params.repeat(len(factors)), self.data * factors, self.unique * factors)


class Guess(NamedTuple):
    """A curve through a typical run."""

    params: float
    data: float
    floor: float
    excess: float  # that run's loss above the floor
    exponent: float


@dataclass(frozen=True)
class Law:
    name: str
    written: str
    parameters: tuple[str, ...]
    formula: Callable[[SimpleNamespace, Sizes], Dual]
    starts: Callable[[Guess], list[tuple[float, ...]]]
    uses_params: bool = True

    def starting_values(self, sizes: Sizes, loss: Array) -> Iterator[tuple[float, ...]]:
        params, data, typical = (float(np.exp(np.log(own).mean())) for own in (*sizes[:2], loss))
        for floor, exponent in product(loss.min() * np.array([0.1, 0.6, 0.95]), (0.1, 0.3, 0.8)):
            yield from self.starts(Guess(params, data, floor, typical - floor, exponent))


def _power(p: SimpleNamespace, x: Sizes) -> Any:
    return p.B * x.data**-p.beta + p.E


def _rectified(p: SimpleNamespace, x: Sizes) -> Any:
    return p.B / (p.Dl + x.data**p.beta) + p.E


def _kaplan(p: SimpleNamespace, x: Sizes) -> Any:
    return ((p.Nc / x.params) ** (p.alpha_N / p.alpha_D) + p.Dc / x.data) ** p.alpha_D


def _chinchilla(p: SimpleNamespace, x: Sizes) -> Any:
    return p.A * x.params**-p.alpha + p.B * x.data**-p.beta + p.E


def _multiplicative(p: SimpleNamespace, x: Sizes) -> Any:
    return p.A * x.params**-p.alpha * x.data**-p.beta + p.E


def _muennighoff(p: SimpleNamespace, x: Sizes) -> Any:
    """Chinchilla's law, where repeats, and parameters past what the unique data can use, count for less."""

    def effective(whole: Any, unique: Any, decay: Dual) -> Any:
        return (1 + decay * (1 - ((1 - whole / unique) / decay).exp())) * unique

    usable = (p.alpha * p.A / (p.beta * p.B) * x.unique**p.beta) ** (1 / p.alpha)
    params, data = effective(x.params, usable.at_most(x.params), p.R_N), effective(x.data, x.unique, p.R_D)
    return _chinchilla(p, Sizes(params, data, x.unique))


def _halves(g: Guess) -> tuple[float, ...]:
    half = g.excess / 2
    return g.floor, half * g.params**g.exponent, half * g.data**g.exponent, g.exponent, g.exponent


def _kaplan_starts(g: Guess) -> list[tuple[float, ...]]:
    loss, exponent = g.floor + g.excess, g.exponent / 2
    reach, share = loss ** (1 / exponent), g.excess / loss
    return [(g.params * reach * (1 - share), g.data * reach * share, exponent, exponent)]


def _rectified_starts(g: Guess) -> list[tuple[float, ...]]:
    power = g.data**g.exponent
    return [(g.floor, g.excess * power * (1 + early), power * early, g.exponent) for early in (0.2, 5)]


_CHINCHILLA = ("E", "A", "B", "alpha", "beta")
LAWS = {
    law.name: law
    for law in (
        Law(
            "power",
            "E + B / D^beta",
            ("E", "B", "beta"),
            _power,
            lambda g: [(g.floor, g.excess * g.data**g.exponent, g.exponent)],
            uses_params=False,
        ),
        Law(
            "rectified",
            "E + B / (Dl + D^beta)",
            ("E", "B", "Dl", "beta"),
            _rectified,
            _rectified_starts,
            uses_params=False,
        ),
        Law(
            "kaplan",
            "((Nc / N)^(alpha_N / alpha_D) + Dc / D)^alpha_D",
            ("Nc", "Dc", "alpha_N", "alpha_D"),
            _kaplan,
            _kaplan_starts,
        ),
        Law("chinchilla", "E + A / N^alpha + B / D^beta", _CHINCHILLA, _chinchilla, lambda g: [_halves(g)]),
        Law(
            "multiplicative",
            "E + A / (N^alpha D^beta)",
            ("E", "A", "alpha", "beta"),
            _multiplicative,
            lambda g: [(g.floor, g.excess * (g.params * g.data) ** g.exponent, g.exponent, g.exponent)],
        ),
        Law(
            "muennighoff",
            "E + A / N'^alpha + B / D'^beta",
            (*_CHINCHILLA, "R_D", "R_N"),
            _muennighoff,
            lambda g: [(*_halves(g), 15, 5)],
        ),
    )
}
