"""Plans: what they come to, what is refused, and the published files."""

import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml
from support import ADD, ROOT, cli, write_lines

import stagewise
from stagewise import InputError
from stagewise.commands.sweep.planning import read_plan
from stagewise.schemas.plan_schema import schema
from stagewise.schemas.settings.sweeps import SweepSettings


def read_jobs(text, path="plan.yaml"):
    Path(path).write_text(text)
    return read_plan(SweepSettings(plan=path)).jobs


def test_models_and_grids_multiply_and_paths_follow_the_plan():
    for step in (9, 10, 100):
        os.makedirs(f"work/saved/step-{step}")
    jobs = read_jobs(
        """\ufeffDType: float32\r
models:
  - saved/step-*
  - {model: org/big, revisions: [010, main], gpus-per-replica: 2}
  - {model: org/small, adapters: saved/step-1*0}
evaluations:
  - code: {temperature: [0.2, 0.8], k: [1, 5], n: 5}
  - perplexity: held out.txt
""",
        "work/plan.yaml",
    )
    models = ["saved/step-9", "saved/step-10", "saved/step-100", "org/big@010", "org/big@main", "org/small"]
    assert [job.model.name for job in jobs[::3]] == [
        *models,
        "org/small+saved/step-10",
        "org/small+saved/step-100",
    ]
    names = ["code humaneval temperature=0.2", "code humaneval temperature=0.8", "perplexity held out"]
    assert [job.evaluation for job in jobs[:3]] == names
    assert jobs[1].settings.k == [1, 5]
    assert jobs[1].settings.dtype == "float32"
    assert jobs[9].settings.gpus_per_replica == 2
    assert (jobs[2].settings.model, jobs[2].settings.corpus) == ("work/saved/step-9", "work/held out.txt")


def test_a_stages_evaluations_reach_back_one_model_and_on_to_the_end():
    jobs = read_jobs("""
stages:
  base: {models: [a, b]}
  pretrained: {models: [p1, p2], evaluations: [bench: skills.csv]}
  fine-tuned: {models: f, evaluations: [bench: task.csv]}
""")
    shots = {job.name: job.settings.shots for job in jobs}
    assert shots == {f"{m}: bench skills": 5 for m in ("a", "b", "p1", "p2", "f")} | {
        "p2: bench task": 1,
        "f: bench task": 1,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "models: a\nevaluatons: code",
            "line 2: there is no key `evaluatons` here. Did you mean `evaluations`",
        ),
        (
            "models: a\nevaluations:\n- code:\n    n: 2\n    temprature: 1",
            "line 5: .* Did you mean `temperature`",
        ),
        ("models: a\nevaluations:\n- code:\n    n:\n    - 1\n    - -2", "line 6: n = -2"),
        ("models: a\nevaluations:\n- code:\n  n: 2", "line 4: there is no key `n`"),
        ("models: a\nevaluations:\n- perplexity:", "line 3: `corpus` is missing"),
        ("models: a\nmodels: b", "line 2: `models` is given twice"),
        ("models: [a, a]\nevaluations: code", "two models called 'a'"),
        ("models: none/*\nevaluations: code", "no folder matches"),
        ("models: a\nreplicas: {min: 3, max: 2}", "line 2: replicas"),
        ("models: [a\nevaluations: code", "line 2 is not valid YAML"),
        ("stages:\n  pretraind: {models: a}", "line 2: .* Did you mean `pretrained`"),
        ("models: a", "needs `models` and `evaluations`"),
        ("a: &a [*a]", "limit"),
        ("models: a\nseed: !!python/object/apply:os.getpid []", "line 2"),
    ],
)
def test_a_wrong_plan_is_refused_with_its_line(text, cause):
    with pytest.raises(InputError, match=cause):
        read_jobs(text)


@pytest.mark.parametrize(
    "line",
    ["out: s3://me:hunter2@bucket/run", "engine_args: {hf_token: hunter2}", "models: s3://me:hunter2@b/m*"],
)
def test_a_credential_is_refused_and_not_repeated(line):
    Path("plan.yaml").write_text(f"{line}\nevaluations: code")
    done = cli("run", "plan.yaml")
    assert done.returncode == 2 and "credential" in done.stderr and "hunter2" not in done.stderr


@pytest.mark.model
def test_a_dry_run_counts_the_work_and_writes_nothing(tiny_model):
    write_lines("problems.jsonl", [ADD])
    Path("text.txt").write_text("word " * 80)
    read_jobs(
        f"models: {tiny_model}\nevaluations: [code: "
        f"{{benchmark: problems.jsonl, n: 3, max_new_tokens: 7}}, perplexity: text.txt]"
    )
    details = stagewise.run("plan.yaml", dry_run=True).details
    assert [(job["tasks"], job["tokens"]) for job in details["jobs"]] == [(3, 21), (1, 100)]
    assert details["tokens"] == 121
    Path("problems.jsonl").write_text("{")
    with pytest.raises(InputError, match="not valid JSON"):
        stagewise.run("plan.yaml")
    assert not Path("stagewise-runs").exists()


def test_the_published_schema_is_current_and_judges_plans():
    published = json.loads((ROOT / "docs" / "plan.schema.json").read_text())
    assert published == schema(), "run: make schema"
    for path in [ROOT / "examples" / "sweep.yaml", *ROOT.glob("examples/*/plan.yaml")]:
        jsonschema.validate(yaml.safe_load(path.read_text()), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"evaluations": [{"code": {"temprature": 1}}]}, published)


def test_the_cluster_files_are_valid():
    config = yaml.safe_load((ROOT / "ray_config.yaml").read_text())
    jsonschema.validate(
        config, json.loads(Path(ray.__file__).with_name("autoscaler").joinpath("ray-schema.json").read_text())
    )
    node_types = config["available_node_types"]
    assert config["max_workers"] == sum(node_type.get("max_workers", 0) for node_type in node_types.values())
    assert node_types["gpu"]["min_workers"] == 0 and ray.__version__ in config["docker"]["image"]
    assert config["auth_mode"] == "token" and "--env RAY_AUTH_MODE=token" in config["docker"]["run_options"]
    assert (
        yaml.safe_load((ROOT / "examples" / "kuberay.yaml").read_text())["spec"]["rayVersion"]
        == ray.__version__
    )
    subprocess.run(["bash", "-n", ROOT / "examples" / "slurm.sh"], check=True)


@pytest.mark.model
def test_a_large_model_gets_enough_gpus():
    from stagewise.models.local.engines.choice import tensor_parallel_size

    assert [tensor_parallel_size(2 * size * 10**9, 80 << 30) for size in (1, 32, 34, 70)] == [1, 1, 2, 4]
