"""The manual's examples run, on stand-ins for the user's files and with a tiny model."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from support import ROOT, write_lines

import stagewise
from stagewise import _commands
from stagewise.cli.main import invoke
from stagewise.commands.sweep.planning import read_plan
from stagewise.schemas.settings.checking import checked
from stagewise.schemas.settings.sweeps import SweepSettings

PAGES = [*ROOT.glob("README*.md"), *sorted(ROOT.glob("docs/*.md"))]
MODELS = r"HuggingFaceTB/SmolLM2-[\w-]+|\bgpt2\b|checkpoints/step-900"
BRIEFLY = {
    "code": "--limit 1 --max-new-tokens 2",
    "bench": "--limit 1 --max-new-tokens 2",
    "prune": "--limit 40",
}
# These train for minutes, or need a cluster or the reader's own checkpoints. Other tests run them.
ONLY_CHECKED = r"-study|--data|--detach|run plan.yaml|runs/study"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


@pytest.fixture
def stand_ins(one_ray, save_tiny_model):
    shutil.copytree(ROOT / "examples", "examples")
    for name in ("README.md", "README.zh.md"):
        Path(name).write_text((ROOT / name).read_text()[:500])
    sweep = Path("examples/sweep.yaml")
    sweep.write_text(
        re.sub(r"(?s)models:.*?evaluations", "models: ../model\nevaluations", sweep.read_text()).replace(
            "48", "2"
        )
    )
    for name in ("system", "first", "second", "baseline"):
        Path(f"{name}.txt").write_text(f"the {name} line\nand one more\n")
    write_lines("pairs.jsonl", [{"prediction": "int a = 1;", "reference": "int b = 1;"}])
    write_lines("samples.jsonl", [{"task_id": "HumanEval/23", "completion": "    return len(string)"}] * 10)
    texts = write_lines("lambada_openai_test.jsonl", [{"text": "The cat sat on the mat"}])
    Path("held-out").mkdir()
    with pa.output_stream("held-out/a.jsonl.zst") as stream:
        stream.write(Path(texts).read_bytes())
    return save_tiny_model("model", window=1024)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_a_pages_commands_run(page, stand_ins, monkeypatch):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for line in sorted(
        (line for line in lines if line.startswith(("stagewise", "python"))), key=lambda line: line[0]
    ):
        program, *words = shlex.split(re.sub(MODELS, stand_ins, line), comments=True)
        if program == "python":
            subprocess.run([sys.executable, *words], check=True)
            continue
        if words[0] == "compare":
            for out, name in (("before", "a"), ("after", "a"), ("sweep", "step-100"), ("sweep", "step-900")):
                stagewise.execute(shutil.copy("samples.jsonl", name), out=f"runs/{out}", quiet=True)
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            if re.search(ONLY_CHECKED, line):
                patch.setitem(_commands.COMMANDS, words[0], checking(_commands.COMMANDS[words[0]]))
            invoke(words + BRIEFLY.get(words[0], "").split())
        assert ended.value.code == 0, line


def checking(function):
    def check(**options):
        checked(function.settings, inspect.signature(function).bind(**options).arguments)
        sys.exit(0)

    check.settings = function.settings
    return check


def test_the_python_and_the_plan_of_the_manual_run(stand_ins):
    for code in (block for page in PAGES for block in blocks(page, "python")):
        exec(
            re.sub(MODELS, stand_ins, code).replace('"mbpp+"', '"humaneval", limit=1, max_new_tokens=2'),
            {"stagewise": stagewise},
        )
    [plan] = blocks(ROOT / "docs" / "sweeps.md", "yaml")
    Path("checkpoints/step-1").mkdir(parents=True)
    Path("plan.yaml").write_text(plan.replace("adapters/*", "adapter"))
    assert len(read_plan(SweepSettings(plan="plan.yaml")).jobs) == 5 * 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        titles = re.findall(r"(?m)^#+ (.*)", path.read_text()) if heading else []
        assert not heading or heading in [
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
        ]
