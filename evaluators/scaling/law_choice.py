"""Which law a table of runs can support, and warnings about runs that no law can follow."""

from collections.abc import Iterator

from ...schemas.errors import InputError
from .laws import LAWS, Law, Sizes
from .runs import Runs

_MAY_BE_ZERO = ("E", "Dl")
_RISE_RATIO = 1.02  # a series whose last loss is this far above its lowest has begun to overfit
_MIXED_RATIO = 1.15  # runs of one size that differ by this much are not from one curve


def choose_law(runs: Runs, fixed: dict[str, float], may_start_flat: bool) -> Law:
    """Return the law for `auto`. Fine-tuning curves, which count examples, often start flat."""
    sizes = runs.sizes
    model_count = len(set(sizes.params))
    if model_count < 2:
        suits_rectified = may_start_flat or runs.unit == "examples" or "Dl" in fixed
        has_enough_runs = _distinct_count(sizes) > len(LAWS["rectified"].parameters)
        return LAWS["rectified" if suits_rectified and has_enough_runs else "power"]
    if sizes.repeats_data():
        return LAWS["muennighoff"]
    if runs.unit == "examples":
        return LAWS["multiplicative"]
    return LAWS["chinchilla" if model_count > 2 or fixed else "kaplan"]


def check_law(law: Law, runs: Runs, fixed: dict[str, float], table_name: str) -> None:
    """Raise if these runs cannot determine the law's free coefficients."""

    def error(cause: str) -> InputError:
        return InputError(f"{table_name}: the {law.name} law {cause}")

    if unknown := sorted(fixed.keys() - set(law.parameters)):
        raise error(f"has no {unknown[0]} to --fix, only {', '.join(law.parameters)}")
    for name, value in fixed.items():
        if value == 0 and name not in _MAY_BE_ZERO:
            raise error(f"needs {name} above 0")
    sizes = runs.sizes
    free = set(law.parameters) - fixed.keys()
    if _distinct_count(sizes) <= len(free):
        raise error(
            f"has {len(free)} coefficients to fit, so it needs at least {len(free) + 1} runs of different "
            f"sizes, and there are only {_distinct_count(sizes)}. Add runs, or --fix some coefficients."
        )
    model_count = len(set(sizes.params))
    if not law.uses_params and model_count > 1:
        raise error(
            f"is for one model size, and the runs have {model_count}. Pass --by params, or another --law."
        )
    min_models = 3 if {"E", "A", "B", "alpha"} <= free else 2
    has_fixed_exponent = "alpha" in fixed or "alpha_N" in fixed
    if law.uses_params and model_count < min_models and not has_fixed_exponent:
        raise error(f"needs at least {min_models} values of `params`, and the runs have {model_count}")
    if len(set(sizes.data)) < 2:
        raise error(f"needs runs on different numbers of {runs.unit}")
    if law.name == "muennighoff" and not sizes.repeats_data():
        raise error("needs runs that repeat their data: `unique_tokens` below `tokens`, or `epochs` above 1")


def warnings_about(runs: Runs) -> Iterator[str]:
    # A series is the runs of one model size on the same unique data.
    series: dict[tuple[float, float], list[tuple[float, float]]] = {}
    for params, data, unique, loss in zip(*runs.sizes, runs.loss, strict=True):
        series.setdefault((params, unique), []).append((data, loss))
    rising_count = 0
    is_mixed = False
    for points in series.values():
        data_sizes, losses = zip(*sorted(points), strict=True)
        if data_sizes[0] == data_sizes[-1]:
            is_mixed = is_mixed or losses[-1] > _MIXED_RATIO * losses[0]
        elif losses[-1] > _RISE_RATIO * min(losses):
            rising_count += 1
    if rising_count:
        yield f"In {rising_count} series, loss rises again after many epochs, which the law cannot show."
    if is_mixed:
        yield "Runs of one size differ by over 15% in loss. If the table holds several curves, pass --by."


def _distinct_count(sizes: Sizes) -> int:
    return len(set(zip(*sizes, strict=True)))
