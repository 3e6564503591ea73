"""The laws: each one's formula, and starting values scaled to the data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from .dual import Dual

FLOPS_PER_PARAM_AND_TOKEN = 6  # in training
# A fit starts from every combination of these.
_FLOOR_SHARES = (0.1, 0.6, 0.95)  # of the lowest loss
_EXPONENTS = (0.1, 0.3, 0.8)


class Sizes(NamedTuple):
    """Arrays with an element for each run."""

    params: Array
    data: Array  # tokens or examples, repeats included
    unique: Array  # of those, how many differ

    def take(self, rows: Array) -> Sizes:
        return Sizes(*(column[rows] for column in self))

    def scale_data(self, factors: Array) -> Sizes:
        """Given one run, return it with each of these multiples of its data."""
        return Sizes(self.params.repeat(len(factors)), self.data * factors, self.unique * factors)

    def repeats_data(self) -> bool:
        return bool((self.unique < self.data).any())


class Guess(NamedTuple):
    """A power law through a typical run, from which each law derives starting values."""

    params: float
    data: float
    floor: float
    excess: float  # that run's loss above the floor
    exponent: float


@dataclass(frozen=True)
class Law:
    name: str
    equation: str  # as users see it
    parameters: tuple[str, ...]
    formula: Callable[[SimpleNamespace, Sizes], Dual]
    starts: Callable[[Guess], list[tuple[float, ...]]]
    uses_params: bool = True

    def starting_values(self, sizes: Sizes, loss: Array) -> Iterator[tuple[float, ...]]:
        params = _geometric_mean(sizes.params)
        data = _geometric_mean(sizes.data)
        typical_loss = _geometric_mean(loss)
        for floor, exponent in product(loss.min() * np.array(_FLOOR_SHARES), _EXPONENTS):
            yield from self.starts(Guess(params, data, floor, typical_loss - floor, exponent))


def _geometric_mean(values: Array) -> float:
    return float(np.exp(np.log(values).mean()))


# In the formulas, `p` holds the coefficients and `x` the runs' sizes.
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

    def effective(total: Any, unique: Any, decay: Dual) -> Any:
        return (1 + decay * (1 - ((1 - total / unique) / decay).exp())) * unique

    usable_params = (p.alpha * p.A / (p.beta * p.B) * x.unique**p.beta) ** (1 / p.alpha)
    params = effective(x.params, usable_params.at_most(x.params), p.R_N)
    data = effective(x.data, x.unique, p.R_D)
    return _chinchilla(p, Sizes(params, data, x.unique))


def _power_starts(guess: Guess) -> list[tuple[float, ...]]:
    return [(guess.floor, guess.excess * guess.data**guess.exponent, guess.exponent)]


def _rectified_starts(guess: Guess) -> list[tuple[float, ...]]:
    """One curve that bends before the typical run, and one that bends after it."""
    power = guess.data**guess.exponent
    return [
        (guess.floor, guess.excess * power * (1 + bend), power * bend, guess.exponent) for bend in (0.2, 5)
    ]


def _kaplan_starts(guess: Guess) -> list[tuple[float, ...]]:
    loss = guess.floor + guess.excess
    exponent = guess.exponent / 2
    inner_sum = loss ** (1 / exponent)
    data_share = guess.excess / loss
    return [
        (guess.params * inner_sum * (1 - data_share), guess.data * inner_sum * data_share, exponent, exponent)
    ]


def _chinchilla_starts(guess: Guess) -> list[tuple[float, ...]]:
    """The parameters and the data each explain half of the excess."""
    half = guess.excess / 2
    exponent = guess.exponent
    return [(guess.floor, half * guess.params**exponent, half * guess.data**exponent, exponent, exponent)]


def _multiplicative_starts(guess: Guess) -> list[tuple[float, ...]]:
    exponent = guess.exponent
    return [(guess.floor, guess.excess * (guess.params * guess.data) ** exponent, exponent, exponent)]


def _muennighoff_starts(guess: Guess) -> list[tuple[float, ...]]:
    """R_D and R_N start near their published values."""
    return [(*start, 15, 5) for start in _chinchilla_starts(guess)]


_CHINCHILLA = ("E", "A", "B", "alpha", "beta")
LAWS = {
    law.name: law
    for law in (
        Law(
            "power",
            "E + B / D^beta",
            ("E", "B", "beta"),
            _power,
            _power_starts,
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
        Law("chinchilla", "E + A / N^alpha + B / D^beta", _CHINCHILLA, _chinchilla, _chinchilla_starts),
        Law(
            "multiplicative",
            "E + A / (N^alpha D^beta)",
            ("E", "A", "alpha", "beta"),
            _multiplicative,
            _multiplicative_starts,
        ),
        Law(
            "muennighoff",
            "E + A / N'^alpha + B / D'^beta",
            (*_CHINCHILLA, "R_D", "R_N"),
            _muennighoff,
            _muennighoff_starts,
        ),
    )
}
