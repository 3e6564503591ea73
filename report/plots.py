"""Charts, drawn from a result's JSON. Each chart is a function of the axes, the words and its data."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable
from typing import Any, get_args

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from ..schemas.grading import Kind
from ..schemas.numbers import short
from .words import Translator

_STYLE = {
    "svg.fonttype": "none",  # a browser then finds a font for any script
    "svg.hashsalt": "stagewise",
    "font.size": 11,
    "axes.axisbelow": True,
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
_WIDTH_INCHES = 6
_HEIGHT_INCHES = 3.8
_MAX_LABELS = 12  # more legend entries or tick labels than this would overlap
_MAX_LABEL_CHARACTERS = 24
_DOT_SIZE = 12
_BAND_OPACITY = 0.15
_BAR_GROUP_HEIGHT = 0.8  # of the distance between two rows; the rest is the gap
_VERDICT_COLOURS = ("C2", "C3", "C1", "C4", "C0", "C5", "C7")  # in the order of `Kind`: green for passed
_MAX_RANGE_FOR_FINE_TICKS = 300  # a log axis that spans a larger factor has ticks only at powers of ten
_ENGLISH = Translator()


def drawn(chart: Callable[..., None], *data: Any, kind: str = "svg", words: Translator = _ENGLISH) -> bytes:
    """Draw one of the charts below, and return it as an image in the file format `kind`."""
    image = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(_WIDTH_INCHES, _HEIGHT_INCHES), dpi=150, layout="constrained")
        chart(figure.add_subplot(), words, *data)
        figure.savefig(image, format=kind, metadata={"Creator": None} if kind == "svg" else {})
    return image.getvalue()


def scaling(axes: Any, words: Translator, curves: dict[str, dict[str, Any]]) -> None:
    """Loss against the amount of data: each fitted curve, its interval, and its runs as dots."""
    has_few_curves = len(curves) <= _MAX_LABELS
    for name, curve in curves.items():
        model_size = f"{short(curve['params'])}: " if curve["params"] else ""
        [line] = axes.plot(curve["data"], curve["value"], label=name or model_size + words("fit"))
        colour = line.get_color()
        if has_few_curves:
            axes.fill_between(curve["data"], curve["low"], curve["high"], alpha=_BAND_OPACITY, color=colour)
        if curve["params"] and len(curves) == 1:
            dots = axes.scatter(
                curve["run_data"], curve["run_loss"], s=_DOT_SIZE, c=curve["run_params"], norm="log"
            )
            colour_bar = axes.figure.colorbar(
                dots, label=words("parameters"), format=ticker.FuncFormatter(_format_tick)
            )
            colour_bar.minorticks_off()
        else:
            axes.scatter(curve["run_data"], curve["run_loss"], s=_DOT_SIZE, color=colour)
        axes.set(xlabel=words(curve["unit"]), ylabel=words("loss"))
    _use_log_x_axis(axes)
    if has_few_curves:
        axes.legend()


def pruning(axes: Any, words: Translator, subsets: list[dict[str, Any]], margin: float) -> None:
    """The rise in loss against the share of documents dropped, by score and at random."""

    def percentages(shares: Iterable[float]) -> list[float]:
        return [0.0, *(100 * share for share in shares)]  # dropping nothing changes nothing

    dropped = percentages(subset["share"] for subset in subsets)
    for method in ("pruned", "random"):
        rises = [subset[method] for subset in subsets]
        values = percentages(rise["value"] for rise in rises)
        lows = percentages(rise["low"] for rise in rises)
        highs = percentages(rise["high"] for rise in rises)
        [line] = axes.plot(dropped, values, "o-", label=words(method))
        axes.fill_between(dropped, lows, highs, alpha=_BAND_OPACITY, color=line.get_color())
    axes.axhline(100 * margin, color="grey", linestyle="--", label=words("margin"))
    axes.set(xlabel=words("dropped"), ylabel=words("rise"))
    axes.legend()


def capabilities(axes: Any, words: Translator, scores: dict[str, dict[str, Any]], stages: list[str]) -> None:
    """A group of bars for each capability, with one bar for each stage."""
    bar_height = _BAR_GROUP_HEIGHT / len(stages)
    legend_and_axis_inches = 1.2
    row_inches = 0.25 + 0.12 * len(stages)
    axes.figure.set_figheight(max(_HEIGHT_INCHES, legend_and_axis_inches + len(scores) * row_inches))
    for index, stage in enumerate(stages):
        positions = []
        stage_scores = []
        for row, by_stage in enumerate(scores.values()):
            if stage in by_stage:
                positions.append(row + (index + 0.5) * bar_height - _BAR_GROUP_HEIGHT / 2)
                stage_scores.append(by_stage[stage])
        values, errors = _values_and_errors(stage_scores)
        axes.barh(
            positions,
            values,
            bar_height,
            xerr=errors,
            label=_short_label(stage),
            color=f"C{index}",
            error_kw={"lw": 0.6},
        )
    axes.set_yticks(range(len(scores)), [textwrap.fill(name, width=22, max_lines=3) for name in scores])
    axes.set(xlim=(0, 1), ylim=(len(scores) - 0.5, -0.5), xlabel=words("value"))
    axes.figure.legend(loc="outside upper center", ncols=min(4, len(stages)), fontsize="small")


def pass_at_k(axes: Any, words: Translator, curves: dict[str, dict[str, Any]], stages: list[str]) -> None:
    """pass@k against k, with each stage in the colour that it has in `capabilities`."""
    for stage, curve in curves.items():
        colour = f"C{stages.index(stage)}"
        axes.plot(curve["k"], curve["pass_at_k"], "o-", color=colour, label=_short_label(stage), markersize=4)
    axes.set(xlabel="k", ylabel="pass@k", ylim=(-0.03, 1.03))
    _use_log_x_axis(axes)
    axes.legend()


def checkpoints(axes: Any, words: Translator, scores: dict[str, dict[str, Any]]) -> None:
    """One score over a series of models."""
    models = list(scores)
    values, errors = _values_and_errors(scores.values())
    axes.errorbar(range(len(models)), values, errors, marker="o", markersize=4, elinewidth=0.7)
    ticks = range(0, len(models), math.ceil(len(models) / _MAX_LABELS))
    axes.set_xticks(ticks, [_short_label(models[tick]) for tick in ticks], rotation=30, ha="right")
    axes.set_ylabel(words(scores[models[0]]["metric"]))


def failures(axes: Any, words: Translator, runs: dict[str, dict[str, Any]]) -> None:
    """A stacked bar for each run, of the share of its samples that got each verdict."""
    left_edges = np.zeros(len(runs))
    for verdict, colour in zip(get_args(Kind), _VERDICT_COLOURS, strict=True):
        shares = [run["verdicts"].get(verdict, 0) / sum(run["verdicts"].values()) for run in runs.values()]
        if any(shares):
            axes.barh(
                range(len(runs)), shares, height=0.6, left=left_edges, label=words(verdict), color=colour
            )
            left_edges = left_edges + shares
    axes.set_yticks(range(len(runs)), [_short_label(name) for name in runs])
    axes.set(xlim=(0, 1), ylim=(len(runs) - 0.5, -0.5), xlabel=words("share"))
    axes.figure.legend(loc="outside upper center", ncols=4, fontsize="small")


def _values_and_errors(scores: Iterable[dict[str, Any]]) -> tuple[Any, Any]:
    """Return the values, and the distances down and up to their intervals' ends, as error bars need."""
    rows = [(score["value"], score["low"], score["high"]) for score in scores]
    values, lows, highs = np.reshape(rows, (-1, 3)).T
    return values, np.maximum([values - lows, highs - values], 0)


def _short_label(name: str) -> str:
    if len(name) > _MAX_LABEL_CHARACTERS:  # keep the end of a path, which tells checkpoints apart
        return "…" + name[-(_MAX_LABEL_CHARACTERS - 1) :]
    if name.startswith("_"):  # matplotlib would hide this label
        return " " + name[1:]
    return name


def _format_tick(value: float, position: object = None) -> str:
    return short(value)


def _use_log_x_axis(axes: Any) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(_format_tick)
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    low, high = axes.get_xlim()
    multiples = (1, 2, 5) if high < _MAX_RANGE_FOR_FINE_TICKS * low else (1,)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=multiples))
