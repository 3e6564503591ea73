"""Charts, drawn from a result's JSON."""

import io
import warnings
from typing import Any

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from ..schemas.numbers import short

_STYLE = {
    "svg.fonttype": "none",  # a browser then finds a font for any script
    "svg.hashsalt": "stagewise",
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


def drawn(draw: Any, *given: Any, kind: str = "svg") -> bytes:
    """Return the picture that one of the functions below makes."""
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(6, 3.8), dpi=150, layout="constrained")
        draw(figure.add_subplot(), *given)
        figure.savefig(
            picture := io.BytesIO(), format=kind, metadata={"Creator": None} if kind == "svg" else {}
        )
    return picture.getvalue()


def scaling(axes: Any, curves: dict[str, dict[str, Any]]) -> None:
    for name, curve in curves.items():
        model = f"{short(curve['params'])} parameters" if curve["params"] else "fit"
        [line] = axes.plot(curve["data"], curve["value"], label=name or f"{model}, with its 95% band")
        if len(curves) <= _MOST_NAMED:
            axes.fill_between(curve["data"], curve["low"], curve["high"], alpha=0.15, color=line.get_color())
        if curve["params"] and len(curves) == 1:
            dots = axes.scatter(curve["run_data"], curve["run_loss"], 12, curve["run_params"], norm="log")
            axes.figure.colorbar(
                dots, label="parameters", format=ticker.FuncFormatter(_tick)
            ).minorticks_off()
        else:
            axes.scatter(curve["run_data"], curve["run_loss"], 12, color=line.get_color())
        axes.set(xlabel=curve["unit"], ylabel="loss")
    _logarithmic(axes)
    if len(curves) <= _MOST_NAMED:
        axes.legend()


def pruning(axes: Any, sets: list[dict[str, Any]], margin: float) -> None:
    for kind in ("pruned", "random"):
        shares = [0.0, *(100 * own["share"] for own in sets)]
        value, low, high = ([0.0, *(100 * own[kind][k] for own in sets)] for k in ("value", "low", "high"))
        [line] = axes.plot(shares, value, "o-", label=kind)
        axes.fill_between(shares, low, high, alpha=0.15, color=line.get_color())
    axes.axhline(100 * margin, color="grey", linestyle="--", label="margin")
    axes.set(xlabel="documents dropped, %", ylabel="rise in held-out loss, %")
    axes.legend()


def _tick(value: float, place: object = None) -> str:
    return short(value)


def _logarithmic(axes: Any) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(_tick)
    low, high = axes.get_xlim()
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
