"""Sweeps with real models: on a cluster that loses parts, with adapters, and with broken pieces."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pandas
import psutil
import pytest
import ray
from ray.cluster_utils import Cluster
from support import ADD, STAGEWISE, cli, saved_rows, wait_until, write_lines, write_sweep

import stagewise
from stagewise.cluster.startup import staying_local

EXACT_COLUMNS = ("task_id", "sample", "completion", "passed", "text_key", "item_key", "correct")


def tables(out):
    jobs = stagewise.status(out).details["jobs"]
    return {job["name"]: pandas.read_parquet(f"{out}/{job['result']}.parquet") for job in jobs}


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name, table in one.items():
        columns = [column for column in EXACT_COLUMNS if column in table]
        assert table[columns].equals(other[name][columns])
        for column in {"loglikelihood", "loglikelihoods"} & set(table):
            assert list(table[column].explode()) == pytest.approx(
                list(other[name][column].explode()), rel=1e-4
            )


@pytest.mark.ray
@pytest.mark.model
def test_a_sweep_survives_a_replica_a_node_and_its_driver_and_resumes_at_another_size(save_tiny_model):
    write_sweep([save_tiny_model(f"model-{seed}", seed) for seed in (1, 2)], n=300)
    assert stagewise.run("plan.yaml", out="calm", quiet=True).exit_status == 0
    with staying_local():
        nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        try:
            workers = [nodes.add_node(num_cpus=1, num_gpus=1) for _ in range(2)]
            command = [STAGEWISE, "run", "plan.yaml", "--out", "rough", "--address", nodes.address]

            def wait_for_more_samples():
                before = len(saved_rows("rough/samples"))
                wait_until(
                    lambda: driver.poll() is not None or len(saved_rows("rough/samples")) > before, 240
                )
                assert driver.poll() is None

            with subprocess.Popen(command) as driver:
                wait_for_more_samples()
                children = psutil.Process().children(True)
                actors = [child for child in children if child.name().startswith("ray::WorkerActor")]
                max(actors, key=lambda actor: actor.cpu_times().user).send_signal(signal.SIGKILL)
                nodes.remove_node(workers[0], allow_graceful=False)
                wait_for_more_samples()
                wait_for_more_samples()
                assert "running" in stagewise.status("rough").details["states"]
                driver.kill()
            kept = len(saved_rows("rough/samples"))
            done = cli(*command[1:])
        finally:
            ray.shutdown()
            nodes.shutdown()
    assert done.returncode == 0, done.stderr
    assert_same(tables("calm"), tables("rough"))
    samples, answers = (pandas.read_parquet(f"rough/{journal}") for journal in ("samples", "answers"))
    assert kept < len(samples) == len(samples.groupby(["key", "sample"])) == 600 and answers["key"].is_unique
    script = (
        "import stagewise, sys; print(stagewise.run('plan.yaml', out='rough').count, 'ray' in sys.modules)"
    )
    assert (
        subprocess.check_output([Path(STAGEWISE).with_name("python"), "-c", script], text=True) == "6 False\n"
    )


@pytest.mark.ray
@pytest.mark.model
def test_adapters_share_their_bases_replicas_and_score_as_if_merged(engine, tiny_model, save_adapter):
    for seed in (1, 2):
        save_adapter(f"adapter-{seed}", seed).merge_and_unload().save_pretrained(
            shutil.copytree(tiny_model, f"merged-{seed}")
        )
    write_sweep(
        [{"model": str(tiny_model), "name": "base", "adapters": "adapter-*"}],
        n=1,
        temperature=0,
        engine=engine,
    )
    runs = {}
    for count in (1, 2):
        done = cli("run", "plan.yaml", "--replicas", count, "--out", f"on-{count}", "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        runs[count] = tables(f"on-{count}")
    assert_same(runs[1], runs[2])
    merged = (
        stagewise.perplexity("merged-2", "texts.jsonl", engine="transformers", quiet=True)
        .to_arrow()["loglikelihood"]
        .to_pylist()
    )
    base, first, second = (
        list(runs[1][f"base{suffix}: perplexity texts"]["loglikelihood"])
        for suffix in ("", "+adapter-1", "+adapter-2")
    )
    assert second == pytest.approx(merged, rel=1e-4) and base != pytest.approx(second, rel=1e-3) != first
    written = [
        runs[1][f"base{suffix}: code problems"]["completion"][0]
        for suffix in ("", "+adapter-1", "+adapter-2")
    ]
    assert len(set(written)) == 3


@pytest.mark.ray
@pytest.mark.model
def test_broken_checkpoints_fail_alone_and_two_drivers_can_share_a_folder(save_tiny_model):
    good, cut = (save_tiny_model(name) for name in ("good", "cut"))
    os.truncate(f"{cut}/model.safetensors", 1000)
    write_sweep([cut, "./missing", good], n=4)
    command = [STAGEWISE, "run", "plan.yaml", "--json"]
    drivers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    one, other = (json.loads(driver.communicate(timeout=300)[0]) for driver in drivers)
    assert [driver.returncode for driver in drivers] == [1, 1] and one["states"] == {"failed": 6, "done": 3}
    assert (
        all(name.startswith("good") for name in one["groups"])
        and one["groups"].keys() == other["groups"].keys()
    )
    assert one["groups"]["good: code problems"] == other["groups"]["good: code problems"]
    shown = cli("status", "stagewise-runs/plan")
    assert shown.returncode == 0 and "FAILED cut: bench questions: Cannot load the model" in shown.stdout
    options = json.loads(Path("plan.yaml").read_text())["evaluations"][0]["code"]
    result = stagewise.code(good, **options, dtype="float32", out="stagewise-runs/plan")
    assert len(result.to_arrow()) == 4


@pytest.mark.ray
def test_a_plans_scorer_lies_beside_it_and_an_edit_scores_again(tiny_model):
    Path("work").mkdir()
    write_lines("work/questions.jsonl", [{"question": f"Say {number}.", "n": number} for number in range(4)])
    evaluation = {"benchmark": "questions.jsonl", "scorer": "mine.py:grade", "max_new_tokens": 2}
    Path("work/plan.yaml").write_text(
        json.dumps({"models": str(tiny_model), "evaluations": {"bench": evaluation}})
    )
    for below in (1, 3):
        Path("work/mine.py").write_text(f"def grade(item, reply): return item['n'] < {below}")
        [scores] = stagewise.run("work/plan.yaml", out="run", quiet=True).groups.values()
        assert scores.metrics["accuracy"].value == below / 4
    assert len(saved_rows("run/answers")) == 4


def test_a_full_disk_is_a_clear_error_and_the_folder_resumes():
    alone = ["unshare", "--mount", *([] if os.getuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    write_lines("problems.jsonl", [ADD])
    write_lines(
        "a.jsonl",
        [
            {"task_id": "own/add", "completion": f"    return a + b  # {os.urandom(99).hex()}"}
            for _ in range(900)
        ],
    )
    command = f"{STAGEWISE} execute a.jsonl --benchmark problems.jsonl --out disk/run --quiet --json"
    script = (
        f"mkdir disk; mount -t tmpfs -o size=128k none disk; {command}; echo $?; mount "
        f"--options-mode ignore -o remount,size=9m disk; {command}"
    )
    done = subprocess.run([*alone, "sh", "-c", script], capture_output=True, text=True)
    status, printed = done.stdout.splitlines()
    assert status == "1" and "No space left" in done.stderr and "Traceback" not in done.stderr
    assert json.loads(printed)["metrics"]["pass@1"]["value"] == 1
