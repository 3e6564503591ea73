"""Scaling laws: published fits, forecasts of held-out runs, verdicts and tables as people save them."""

import csv
import json
import math
from itertools import groupby
from pathlib import Path
from statistics import mean, median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, read_lines

import stagewise
from stagewise import InputError
from stagewise.evaluators.scaling.fitting import Fitter
from stagewise.evaluators.scaling.laws import LAWS, Sizes
from stagewise.schemas.numbers import quantity, read_numbers, short
from stagewise.schemas.rows import Row


def table(shared, name):
    with open(shared / "scaling" / f"{name}.csv") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def epoch(shared):
    rows = [row for row in table(shared, "epoch_chinchilla") if row["in_published_fit"] == "1"]
    return sorted(rows, key=lambda row: float(row["flops"]))


@pytest.fixture(scope="module")
def lin(shared):
    rows = [row for row in table(shared, "lin_finetune") if row["examples"] != "0"]
    return [list(group) for _, group in groupby(rows, lambda row: (row["task"], row["model"]))]


def coverage_width_and_error(result, rows):
    lines = result.to_arrow().to_pylist()
    pairs = [(line, float(row["loss"])) for line, row in zip(lines, rows, strict=True)]
    return (
        mean(line["low"] <= loss <= line["high"] for line, loss in pairs),
        median((line["high"] - line["low"]) / 2 / loss for line, loss in pairs),
        mean(abs(line["predicted"] / loss - 1) for line, loss in pairs),
    )


def curve(law, sizes=None, noise=0.0, seed=0, unit="tokens"):
    rng = np.random.default_rng(seed)
    sizes = sizes or [1000 * 2**step for step in range(10)]
    return [{unit: size, "loss": law(size) * math.exp(noise * rng.normal())} for size in sizes]


def test_epochs_published_fit_and_errors(epoch):
    details = stagewise.scaling(epoch, resamples=4000, budget="5.76e23").details
    published = {"E": 1.8172, "A": 477.8, "B": 2143.9, "alpha": 0.3473, "beta": 0.3672}
    assert details["fit"] == pytest.approx(published, rel=5e-4)
    assert details["standard_errors"]["alpha"] == pytest.approx(0.0154, rel=0.08)
    assert details["standard_errors"]["beta"] == pytest.approx(0.0206, rel=0.08)
    assert (details["law"], details["verdict"]) == ("chinchilla", "more_data_helps")
    _, a, b, alpha, beta = details["fit"].values()
    best = (alpha * a / beta / b) ** (1 / (alpha + beta)) * (5.76e23 / 6) ** (beta / (alpha + beta))
    assert details["optimal"]["params"] == pytest.approx(best, rel=1e-4)
    assert 6 * details["optimal"]["params"] * details["optimal"]["tokens"] == pytest.approx(5.76e23)


def test_muennighoffs_published_decay(shared):
    fixed = {"A": math.exp(6.255414), "B": math.exp(7.3049974), "E": math.exp(0.6254804)}
    fixed |= {"alpha": 0.3526596, "beta": 0.3526596}
    fit = stagewise.scaling(shared / "scaling" / "muennighoff_fit182.csv", fix=fixed).details["fit"]
    assert (fit["R_D"], fit["R_N"]) == pytest.approx((15.39, 5.31), rel=2e-3)
    assert "rises again" in " ".join(stagewise.scaling(shared / "scaling" / "muennighoff_all.csv").notes)


@pytest.mark.slow
def test_lins_published_errors(shared):
    path = shared / "scaling" / "lin_finetune.csv"
    groups = stagewise.scaling(path, by="task,model", huber=1, resamples=50).groups
    ratios = [
        groups[f"{row['task']}, {row['model']}"].details["rmsd"] / float(row["rectified_rmsd_log"])
        for row in table(shared, "lin_published_rmsd")
    ]
    assert len(ratios) == 60 and max(ratios) < 1.001 and median(ratios) > 0.99


def test_epochs_largest_runs_are_predicted(epoch):
    coverage, width, error = coverage_width_and_error(
        stagewise.scaling(epoch[:-20], predict=epoch[-20:]), epoch[-20:]
    )
    assert coverage >= 0.85 and width < 0.04 and error < 0.01


@pytest.mark.parametrize("points", [5, 8, 11])
@pytest.mark.slow
def test_lins_curves_are_covered_at_eight_times_the_size_and_none_is_saturated(lin, points):
    later = [runs[points + 2] for runs in lin]
    result = stagewise.scaling([row for runs in lin for row in runs[:points]], predict=later, by="task,model")
    coverage, width, _ = coverage_width_and_error(result, later)
    assert coverage >= 0.85 and width < 0.2
    assert "saturated" not in {group.details["verdict"] for group in result.groups.values()}


@pytest.mark.parametrize("unit", ["tokens", "examples"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("law", "verdict"),
    [
        (lambda size: 2 + 300 / size**0.8, "saturated"),
        (lambda size: 2 + 30 / size**0.25, "more_data_helps"),
        (lambda size: 3, "too_early"),
        (lambda size: 3 + size / 1e7, "too_early"),
    ],
)
def test_verdicts(law, verdict, seed, unit):
    assert stagewise.scaling(curve(law, noise=0.002, seed=seed, unit=unit)).details["verdict"] == verdict


TRUE = {
    "power": {"E": 1.5, "B": 400, "beta": 0.3},
    "rectified": {"E": 1.1, "B": 2e4, "Dl": 5e3, "beta": 0.45},
    "kaplan": {"Nc": 8.8e13, "Dc": 5.4e13, "alpha_N": 0.076, "alpha_D": 0.095},
    "chinchilla": {"E": 1.69, "A": 406.4, "B": 410.7, "alpha": 0.34, "beta": 0.28},
    "multiplicative": {"E": 0.75, "A": 1.2e5, "alpha": 0.52, "beta": 0.15},
}
FORMULAS = {
    "power": lambda n, d, E, B, beta: E + B / d**beta,
    "rectified": lambda n, d, E, B, Dl, beta: E + B / (Dl + d**beta),
    "kaplan": lambda n, d, Nc, Dc, alpha_N, alpha_D: ((Nc / n) ** (alpha_N / alpha_D) + Dc / d) ** alpha_D,
    "chinchilla": lambda n, d, E, A, B, alpha, beta: E + A / n**alpha + B / d**beta,
    "multiplicative": lambda n, d, E, A, alpha, beta: E + A / (n**alpha * d**beta),
}


@pytest.mark.parametrize("law", TRUE)
def test_each_law_finds_its_own_coefficients(law):
    models = (1e8, 4e8, 2e9, 8e9) if LAWS[law].uses_params else (1e8,)
    rows = [
        {"params": n, "tokens": d, "loss": FORMULAS[law](n, d, **TRUE[law])}
        for n in models
        for d in np.geomspace(1e7, 1e11, 7)
    ]
    assert stagewise.scaling(rows, law=law).details["fit"] == pytest.approx(TRUE[law], rel=1e-3)


@pytest.mark.parametrize("law", LAWS)
def test_the_jacobian_matches_finite_differences(law):
    data = np.geomspace(1e6, 1e10, 6)
    sizes = Sizes(data[::-1] / 3, data, data / [1, 2, 1, 8, 30, 4])
    loss = np.linspace(4, 2, 6)
    fitter = Fitter(LAWS[law], {}, 1e-3)
    point = fitter.starts(sizes, loss)[4:5]
    steps = 1e-6 * np.eye(point.shape[1])
    numeric = (fitter.log_loss(point + steps, sizes) - fitter.log_loss(point - steps, sizes)) / 2e-6
    assert fitter._linearize(point, sizes, np.log(loss))[1][0] == pytest.approx(numeric, abs=1e-6)


def test_a_target_is_priced_or_out_of_reach():
    rows = curve(lambda size: 2 + 30 / size**0.25)
    target = stagewise.scaling(rows, target=2.5).details["target"]
    assert target["low"] < target["data"] == pytest.approx(60**4, rel=0.01)
    assert stagewise.scaling(rows, target=1.5).details["target"]["data"] is None


def test_the_command_reads_a_european_sheet_predicts_and_draws():
    rows = curve(lambda size: round(2 + 30 / size**0.25, 4), [1600 * 2**step for step in range(8)])
    lines = [f"{row['tokens']:,};{row['loss']}".translate(str.maketrans(",.", ".,")) for row in rows]
    Path("runs.csv").write_text("\ufeffMy runs\r\n\r\nTokens;Loss\r\n" + "\r\n".join(lines))
    Path("next.csv").write_text("name,tokens\nbig,1.3M\n")
    done = cli(
        "scaling", "runs.csv", "--predict", "next.csv", "--items", "i.jsonl", "--plot", "c.svg", "--json"
    )
    assert json.loads(done.stdout)["fit"] == stagewise.scaling(rows).details["fit"]
    [line] = read_lines("i.jsonl")
    assert line["name"] == "big" and line["low"] < line["predicted"] < line["high"]
    assert line["predicted"] == pytest.approx(2 + 30 / 1.3e6**0.25, rel=1e-3)
    assert "95% band" in Path("c.svg").read_text()
    assert "More data helps" in cli("scaling", "runs.csv").stdout


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("tokens,loss\n1,3\n2,2\n4,1.5\n", {}, "at least 4 runs"),
        ("tokens,loss\n1,3\n1,3\n2,2\n2,2\n4,1\n", {}, "only 3"),
        ("tokens,score\n1,3\n", {}, "line 2: needs a `loss`"),
        ("tokens,loss\n1,3\n2,\n", {}, "line 3: needs a number in `loss`"),
        ("tokens,loss\n1,3\n2,nan\n", {}, "line 3: `loss` is 'nan'"),
        ("tokens,loss\n1,-3\n", {}, "must be above 0"),
        ('tokens,loss\n"1,234",3\n', {}, "thousands or decimals"),
        ('tokens,loss\n1,"1,234"\n2,1.1\n', {}, "line 2.*thousands or decimals"),
        ("tokens,loss\n" + "".join(f"{n},3\n" for n in range(1, 9)), {"law": "kaplan"}, "values of `params`"),
        ("tokens,loss\n" + "".join(f"{n},3\n" for n in range(1, 9)), {"fix": "A=1"}, "no A to --fix"),
        ("tokens,loss\n" + "".join(f"{n},3\n" for n in range(1, 9)), {"budget": 1e9}, "--budget needs"),
        ("tokens,loss\n1,3\n", {"by": "task"}, "the column `task`"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(text, options, cause):
    Path("runs.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        stagewise.scaling("runs.csv", **options)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.3B", "125m", "7 billion", "13亿", "6E+09"], [1.3e9, 125e6, 7e9, 13e8, 6e9]),
        (["1,234", "1,000,000"], [1234, 1e6]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.600", "1.638.400", "1 600", "1'600"], [1600, 1638400, 1600, 1600]),
        (["1.600", 3], [1.6, 3]),
    ],
)
def test_a_column_shows_what_its_marks_mean(cells, numbers):
    assert read_numbers([Row("", {"x": cell}) for cell in cells], {"x": True}) == {"x": numbers}


@given(st.floats(1e-3, 1e15))
def test_a_short_number_reads_back(number):
    assert quantity(short(number)) == pytest.approx(number, rel=6e-3)
