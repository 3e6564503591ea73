"""`compare`, `report` and `init`, on real run folders, and the page in a real browser."""

import csv
import json
import math
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support import ADD, cli, read_lines, write_lines

import stagewise
from stagewise import InputError
from stagewise.commands.sweep.planning import read_plan
from stagewise.schemas.settings.sweeps import SweepSettings

SCRIPT = "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"


def executed(out, right, problems=None, name=None, **options):
    """Test two samples for each of 30 problems, right ones for the first `right`."""
    write_lines(
        "problems.jsonl",
        problems
        or [ADD | {"task_id": f"p/{index}", "prompt": f"# {index}\n" + ADD["prompt"]} for index in range(30)],
    )
    rows = [
        {"task_id": f"p/{index}", "completion": f"    return a + b + {int(index >= right)}  # {SCRIPT}\n"}
        for index in range(30)
    ]
    samples = write_lines(name or f"{out}.jsonl", (rows * 2)[:: -1 if right % 2 else 1])
    return stagewise.execute(samples, benchmark="problems.jsonl", out=out, quiet=True, **options)


def test_compare_pairs_problems_lists_flips_and_gates():
    executed("a", 20), executed("b", 11, timeout=2), executed("c", 18)
    done = cli("compare", "a", "b", "--fail-on-regression", "--items", "flips.jsonl", "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 3 and found["verdict"] == "regressed" and found["count"] == 30
    assert found["metrics"]["pass@1"]["value"] == pytest.approx(-0.3) and found["comparisons"][0][
        "p"
    ] == pytest.approx(2 / 2**9)
    assert [line["item"] for line in read_lines("flips.jsonl")] == [f"p/{index}" for index in range(11, 20)]
    assert [entry["setting"] for entry in found["differences"]] == ["timeout"]
    assert (
        cli("compare", "a", "b").returncode
        == cli("compare", "b", "a", "--fail-on-regression").returncode
        == 0
    )
    [level] = stagewise.compare("a", next(Path("c/results").glob("*.json"))).details["comparisons"]
    assert (
        level["verdict"] == "no measurable change"
        and 0.2 < level["detectable"] < 0.4
        and level["items_needed"] > 100
    )


def test_compare_refuses_other_items_tests_and_metrics_by_name():
    executed("a", 20), executed("fewer", 20, limit=28), executed("k2", 20, k=2)
    problems = read_lines("problems.jsonl")
    executed(
        "other",
        20,
        [
            problem | {"test": problem["test"] + "\n# more"} if index == 7 else problem
            for index, problem in enumerate(problems)
        ],
    )
    stagewise.similarity([{"prediction": "a", "reference": "b"}], out="text")
    causes = {
        "fewer": "items differ.*'p/28', 'p/29'",
        "other": "tests or prompts of 'p/7'",
        "k2": "pass@1.*pass@2",
        "text": "metrics differ",
        "none": "not a run folder",
    }
    for other, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            stagewise.compare("a", other)
    executed("a", 5, name="second.jsonl")
    with pytest.raises(InputError, match="Choose one model"):
        stagewise.compare("a", "a")
    assert (
        stagewise.compare("a#second.jsonl", "a#a.jsonl").details["verdict"] == "improved"
        and not Path("none").exists()
    )


def test_compare_takes_similarity_runs():
    for out, words in (("a", 2), ("b", 5)):
        pairs = [
            {"prediction": " ".join(text.split()[:words]), "reference": text}
            for n in range(12)
            for text in [f"line {n} of some longer text"]
        ]
        stagewise.similarity(pairs, out=out)
    found = stagewise.compare("a", "b").details
    assert [entry["verdict"] for entry in found["comparisons"]] == ["improved"] * 3


@pytest.mark.ray
def test_stages_get_verdicts_by_bits_per_byte_and_without_leaked_items(tiny_model, small_model):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    with torch.no_grad():
        model.lm_head.weight *= 30
    model.save_pretrained(shutil.copytree(tiny_model, "damaged"))
    texts = [
        f"Sentence number {n} says that the weather in the valley was fine on day {n * 37}."
        for n in range(14)
    ]
    write_lines("texts.jsonl", [{"text": text} for text in texts])
    questions = [
        {
            "question": f"{n} apples and {n * 91} pears make a basket of",
            "choices": ["fruit", "zqx"],
            "answer": "A",
            "category": "=cmd|' /C calc'!A0" if n % 2 else "常识",
        }
        for n in range(14)
    ]
    write_lines("asked.jsonl", questions)
    write_lines("train.jsonl", [{"text": questions[13]["question"] + " fruit zqx"}])
    evaluations = [
        {"perplexity": "texts.jsonl"},
        {"bench": {"benchmark": "asked.jsonl", "method": "text", "shots": 0}},
    ]
    stages = {
        "data": {"corpus": "train.jsonl", "overlap": {"threshold": 1}},
        "base": {"models": str(tiny_model)},
    }
    stages |= {
        "pretrained": {"models": str(small_model), "evaluations": evaluations},
        "finetuned": {"models": "damaged"},
    }
    Path("plan.yaml").write_text(json.dumps({"out": "run", "stages": stages}))
    assert stagewise.run("plan.yaml", quiet=True).exit_status == 0
    result = stagewise.report("run", out="report.csv", fail_on_regression=True)
    gain, loss = result.details["stages"]
    assert (gain["verdict"], loss["verdict"], result.exit_status) == ("improved", "regressed", 3)
    assert [entry["metric"] for entry in gain["comparisons"]] == [
        "bits_per_byte",
        "accuracy",
        "accuracy",
        "average",
    ]
    bits = stagewise.perplexity(small_model, "texts.jsonl", out="run").metrics["bits_per_byte"]
    assert math.isclose(gain["comparisons"][0]["after"]["value"], bits.value)
    assert (gain["comparisons"][2]["leaked"], gain["comparisons"][2]["without_leaked"]["count"]) == (1, 6)
    with open("report.csv", encoding="utf-8-sig") as file:
        assert {row["capability"] for row in csv.DictReader(file)} == {"", "常识", "'=cmd|' /C calc'!A0"}
    for kind in ("md", "json", "html"):
        stagewise.report("run", format=kind, lang="zh")
        assert "有退步" in Path(f"run/report.{kind}").read_text()
    assert "cmd\\|" in Path("run/report.md").read_text()


@pytest.mark.parametrize(("lang", "width", "failed"), [("en", 1200, "wrong answer"), ("zh", 375, "答案错误")])
@pytest.mark.slow
def test_the_page_is_quiet_offline_filters_and_shows_scripts_as_text(lang, width, failed):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    executed("run", 8, name="a.jsonl"), executed("run", 20, name="<b>.jsonl")
    assert cli("report", "run", "--lang", lang).returncode == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, complaints, requests = (
            browser.new_page(viewport={"width": width, "height": 800}, offline=True),
            [],
            [],
        )
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := Path("run/report.html").absolute().as_uri())
        assert page.locator(".stage.improved").count() == 1 and page.inner_text("#count") == "120"
        page.select_option("#model", "<b>.jsonl")
        page.select_option("#verdict", failed)
        assert page.inner_text("#count") == "20"
        page.fill("#search", "P/29")
        assert (
            page.locator("article").count() == 2 and SCRIPT in page.locator("article pre").nth(1).inner_text()
        )
        assert page.evaluate("() => [window.hacked, document.documentElement.scrollWidth <= innerWidth]") == [
            None,
            True,
        ]
        assert page.evaluate("() => [...document.images].every((image) => image.naturalWidth)")
        assert not complaints and [sent for sent in requests if not sent.startswith("data:")] == [url]


def test_the_starter_plan_is_valid_and_never_overwrites():
    assert cli("init").returncode == 0 and cli("init").returncode == 2
    for stage in ("pretrain", "finetune"):
        Path(f"checkpoints/{stage}/step-1").mkdir(parents=True)
    commands = {job.command for job in read_plan(SweepSettings(plan="plan.yaml")).jobs}
    assert commands == {
        "scaling_study",
        "prune_study",
        "overlap",
        "select",
        "perplexity",
        "cloze",
        "bench",
        "code",
    }
