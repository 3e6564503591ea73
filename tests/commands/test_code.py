"""`stagewise code` as a whole command, with real Ray, on a tiny model where only the machinery matters."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import ADD, CHAT, STAGEWISE, cli, read_lines, saved_rows, survivors, wait_until, write_lines

import stagewise

LONG = ("--limit", 4, "-n", 150, "--temperature", 1, "--max-new-tokens", 24, "--out", "run")
BRIEF = {"limit": 2, "n": 3, "max_new_tokens": 4, "out": "run", "quiet": True}


def stopped_halfway(model, stop, *options):
    """Return the command's ending and every process that it had started."""
    command = list(map(str, [STAGEWISE, "code", model, *LONG, *options]))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_until(lambda: process.poll() is not None or saved_rows("run/verdicts"), 300)
        family = psutil.Process(process.pid).children(recursive=True)
        stop(process.pid)
        return process.wait(60), process.communicate()[1], family


@pytest.fixture(scope="session")
def must_end():
    """Processes that are looked for again once all tests have run."""
    yield (processes := [])
    assert survivors(processes, 70) == []


@pytest.mark.ray
def test_a_killed_run_samples_only_what_is_missing(tiny_model, engine, must_end):
    status, _, family = stopped_halfway(
        tiny_model, lambda pid: os.kill(pid, signal.SIGKILL), "--engine", engine
    )
    kept = saved_rows("run/samples")
    assert status == -signal.SIGKILL and 0 < len(kept) < 600
    # Ray's two idle agents spend a fixed minute on telling a head that died with the driver.
    assert set(survivors(family, 15)) <= {"ray::DashboardAgent", "ray::RuntimeEnvAgent"}
    again = cli("code", tiny_model, *LONG, "--engine", engine)
    assert f"{600 - len(kept)} are new" in again.stdout, again.stderr
    assert "sampled 600/600" in again.stderr and "tested 600/600" in again.stderr
    rows = saved_rows("run/samples")
    assert rows[: len(kept)] == kept
    assert len(rows) == len({(row["task_id"], row["sample"]) for row in rows}) == 600
    must_end += family


@pytest.mark.ray
def test_ctrl_c_keeps_what_is_finished_and_leaves_no_process(tiny_model, engine):
    status, errors, family = stopped_halfway(
        tiny_model, lambda pid: os.killpg(pid, signal.SIGINT), "--engine", engine
    )
    assert status == 130 and "the same command resumes" in errors and "Traceback" not in errors, errors
    assert 0 < len(saved_rows("run/samples")) < 600
    assert len(family) > 3
    assert survivors(family, 5) == []


@pytest.mark.ray
def test_a_finished_run_starts_neither_ray_nor_the_model_even_to_grade_again(tiny_model):
    first = stagewise.code(tiny_model, **BRIEF)
    script = f"""
import json, sys, stagewise
runs = [stagewise.code({str(tiny_model)!r}, timeout=seconds, **{BRIEF}) for seconds in (3, 5)]
print(json.dumps([[(run.sampled, run.tested) for run in runs], runs[0].to_dict(), list(sys.modules)]))
"""
    work, again, modules = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert work == [[0, 0], [0, first.tested]]
    assert again == first.to_dict()
    assert not {"ray", "torch", "transformers"} & set(modules)


@pytest.mark.ray
def test_naming_what_auto_chose_finds_its_samples_and_is_remembered(tiny_model):
    first = stagewise.code(tiny_model, **BRIEF)
    assert stagewise.code(tiny_model, dtype=first.settings["dtype"], **BRIEF).sampled == 0
    assert len(list(Path("run/setups").iterdir())) == 2


@pytest.mark.ray
def test_changed_weights_under_the_same_path_are_sampled_afresh(save_tiny_model):
    weights = save_tiny_model(Path("model"), seed=1) / "model.safetensors"
    first, before = stagewise.code("model", **BRIEF), weights.stat()
    texts = first.to_arrow()["completion"]
    save_tiny_model("model", seed=2)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    second = stagewise.code("model", **BRIEF)
    assert first.sampled == second.sampled == 6
    assert second.to_arrow()["completion"] != texts == first.to_arrow()["completion"]


@pytest.mark.ray
@pytest.mark.model
def test_a_chat_model_is_asked_in_turns_and_graded_on_the_code_in_its_reply():
    double = {
        "prompt": 'def double(x):\n    """Return twice x."""\n',
        "canonical_solution": "    return 2 * x\n",
    }
    write_lines("problems.jsonl", [ADD])
    write_lines("shots.jsonl", [ADD | double | {"entry_point": "double"}])
    options = (
        "--benchmark",
        "problems.jsonl",
        "--shots",
        1,
        "--shots-from",
        "shots.jsonl",
        "--temperature",
        0,
    )
    done = cli("code", CHAT, *options, "--max-new-tokens", 64, "--items", "items.jsonl", "--json")
    [item], printed = read_lines("items.jsonl"), json.loads(done.stdout)
    assert printed["settings"]["chat"] and printed["metrics"]["pass@1"]["value"] == 1
    assert "```" in item["reply"] and "```" not in item["completion"] and "<|" not in item["reply"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-n", 2, "-k", "1,10"), "k = 10 is above n = 2"),
        (("--benchmark", "missing.jsonl"), "missing.jsonl is neither a file nor one of humaneval"),
        (("--tasks", 999), "no problem '999'"),
        (("--temperature", -1), "temperature = '-1'"),
        (("--benchmark", "long.jsonl"), "no room in the model's window of 512"),
        (("--gpus-per-replica", 64), "64 GPU(s) each do not fit"),
        (("--address", "nonsense"), "not HOST:PORT"),
    ],
)
@pytest.mark.ray
def test_bad_input_gets_one_clear_message(tiny_model, options, message):
    write_lines("long.jsonl", [ADD | {"prompt": "# word\n" * 400 + ADD["prompt"]}])
    done = cli("code", tiny_model, "--limit", 1, "--quiet", *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr


@pytest.mark.model
def test_a_misspelt_model_gets_one_clear_message(server):
    for model, message in (
        ("someone/no-such-model", "the hub answers 404"),
        ("./nowhere", "no model folder"),
    ):
        done = cli("code", model, HF_ENDPOINT=server)
        assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1
    assert not Path("stagewise-runs").exists()


@pytest.mark.model
def test_the_hub_is_reached_with_the_long_timeout_that_its_mirrors_advise(server):
    done = cli("code", "someone/no-such-model", HF_ENDPOINT=server, HF_HUB_ETAG_TIMEOUT="1500000000")
    assert "the hub answers 404" in done.stderr


def test_a_fault_of_the_hubs_client_is_named(monkeypatch):
    def fail(*arguments, **options):
        raise PermissionError("the cache is read-only")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(stagewise.InputError, match="PermissionError: the cache is read-only"):
        stagewise.code("someone/model")


@pytest.mark.ray
def test_damaged_weights_get_one_clear_message(save_tiny_model):
    os.truncate(save_tiny_model(Path("model")) / "model.safetensors", 5000)
    with pytest.raises(stagewise.InputError, match="Cannot load the model"):
        stagewise.code("model", **BRIEF)
