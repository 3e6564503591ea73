"""Charts, drawn from a result's JSON."""

import io
import textwrap
import warnings
from collections.abc import Iterable
from typing import Any, get_args

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from ..schemas.grading import Kind
from ..schemas.numbers import short
from .words import Words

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
_MOST_NAMED = 12
_ENGLISH = Words()


def drawn(draw: Any, *given: Any, kind: str = "svg", say: Words = _ENGLISH) -> bytes:
    """Return the picture that one of the functions below makes."""
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(6, 3.8), dpi=150, layout="constrained")
        draw(figure.add_subplot(), say, *given)
        figure.savefig(
            picture := io.BytesIO(), format=kind, metadata={"Creator": None} if kind == "svg" else {}
        )
    return picture.getvalue()


def scaling(axes: Any, say: Words, curves: dict[str, dict[str, Any]]) -> None:
    for name, curve in curves.items():
        model = f"{short(curve['params'])}: " if curve["params"] else ""
        [line] = axes.plot(curve["data"], curve["value"], label=name or model + say("fit"))
        if len(curves) <= _MOST_NAMED:
            axes.fill_between(curve["data"], curve["low"], curve["high"], alpha=0.15, color=line.get_color())
        if curve["params"] and len(curves) == 1:
            dots = axes.scatter(curve["run_data"], curve["run_loss"], 12, curve["run_params"], norm="log")
            axes.figure.colorbar(
                dots, label=say("parameters"), format=ticker.FuncFormatter(_tick)
            ).minorticks_off()
        else:
            axes.scatter(curve["run_data"], curve["run_loss"], 12, color=line.get_color())
        axes.set(xlabel=say(curve["unit"]), ylabel=say("loss"))
    _logarithmic(axes)
    if len(curves) <= _MOST_NAMED:
        axes.legend()


def pruning(axes: Any, say: Words, sets: list[dict[str, Any]], margin: float) -> None:
    for kind in ("pruned", "random"):
        shares = [0.0, *(100 * own["share"] for own in sets)]
        value, low, high = ([0.0, *(100 * own[kind][k] for own in sets)] for k in ("value", "low", "high"))
        [line] = axes.plot(shares, value, "o-", label=say(kind))
        axes.fill_between(shares, low, high, alpha=0.15, color=line.get_color())
    axes.axhline(100 * margin, color="grey", linestyle="--", label=say("margin"))
    axes.set(xlabel=say("dropped"), ylabel=say("rise"))
    axes.legend()


def capabilities(axes: Any, say: Words, scores: dict[str, dict[str, Any]], stages: list[str]) -> None:
    height = 0.8 / len(stages)
    axes.figure.set_figheight(max(3.8, 1.2 + len(scores) * (0.25 + 0.12 * len(stages))))
    for at, stage in enumerate(stages):
        own = {
            row + (at + 0.5) * height - 0.4: each[stage]
            for row, each in enumerate(scores.values())
            if stage in each
        }
        values, errors = _with_errors(own.values())
        axes.barh(
            list(own), values, height, xerr=errors, label=_brief(stage), color=f"C{at}", error_kw={"lw": 0.6}
        )
    axes.set_yticks(range(len(scores)), [textwrap.fill(name, 22, max_lines=3) for name in scores])
    axes.set(xlim=(0, 1), ylim=(len(scores) - 0.5, -0.5), xlabel=say("value"))
    axes.figure.legend(loc="outside upper center", ncols=min(4, len(stages)), fontsize="small")


def pass_at_k(axes: Any, say: Words, curves: dict[str, dict[str, Any]], stages: list[str]) -> None:
    for name, own in curves.items():
        axes.plot(own["k"], own["pass_at_k"], f"C{stages.index(name)}o-", label=_brief(name), markersize=4)
    axes.set(xlabel="k", ylabel="pass@k", ylim=(-0.03, 1.03))
    _logarithmic(axes)
    axes.legend()


def checkpoints(axes: Any, say: Words, scores: dict[str, dict[str, Any]]) -> None:
    values, errors = _with_errors(scores.values())
    axes.errorbar(range(len(scores)), values, errors, marker="o", markersize=4, elinewidth=0.7)
    named = range(0, len(scores), -(-len(scores) // _MOST_NAMED))
    axes.set_xticks(named, [_brief(list(scores)[at]) for at in named], rotation=30, ha="right")
    axes.set_ylabel(say(next(iter(scores.values()))["metric"]))


def failures(axes: Any, say: Words, runs: dict[str, dict[str, Any]]) -> None:
    starts = np.zeros(len(runs))
    for kind, colour in zip(get_args(Kind), ("C2", "C3", "C1", "C4", "C0", "C5", "C7"), strict=True):
        shares = [own["verdicts"].get(kind, 0) / sum(own["verdicts"].values()) for own in runs.values()]
        if any(shares):
            axes.barh(range(len(runs)), shares, 0.6, starts.copy(), label=say(kind), color=colour)
            starts += shares
    axes.set_yticks(range(len(runs)), list(map(_brief, runs)))
    axes.set(xlim=(0, 1), ylim=(len(runs) - 0.5, -0.5), xlabel=say("share"))
    axes.figure.legend(loc="outside upper center", ncols=4, fontsize="small")


def _with_errors(scores: Iterable[dict[str, Any]]) -> tuple[Any, Any]:
    value, low, high = np.reshape(
        [[own[key] for key in ("value", "low", "high")] for own in scores], (-1, 3)
    ).T
    return value, np.maximum([value - low, high - value], 0)


def _brief(name: str) -> str:
    """The end of a path tells checkpoints apart. matplotlib hides a label that starts with `_`."""
    return "…" + name[-23:] if len(name) > 24 else name.replace("_", " ", name.startswith("_"))


def _tick(value: float, place: object = None) -> str:
    return short(value)


def _logarithmic(axes: Any) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(_tick)
    low, high = axes.get_xlim()
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
