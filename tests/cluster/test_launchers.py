"""Sweeps under Ray's real autoscaler and Ray Jobs, from the Slurm script, and on a real S3 server.

All stay on loopback.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, write_sweep

pytestmark = [pytest.mark.launcher, pytest.mark.ray]


def run_isolated(shared, *command, **environment):
    """Run one of the scripts in launchers/, in a network of its own."""
    tools = shared.parent / "tools"
    words = [
        tools / "loopback-only",
        sys.executable,
        *(tools / word if word == "autoscaling-cluster" else word for word in command),
    ]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        words, capture_output=True, text=True, timeout=900, env=os.environ | environment | {"PATH": path}
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1]), done.stdout + done.stderr


def script(name):
    return Path(__file__).with_name("launchers") / f"{name}.py"


@pytest.mark.model
def test_a_sweep_grows_an_empty_cluster_and_lets_it_go(shared, tiny_model):
    write_sweep([tiny_model], n=700)
    outcome, printed = run_isolated(shared, "autoscaling-cluster", sys.executable, script("watched"))
    assert outcome == {"first": 0, "most": 2, "last": 0, "states": {"done": 3}} and "Waiting for" in printed


def test_a_replica_that_cannot_start_asks_for_new_nodes_until_there_are_no_more(shared):
    outcome, _ = run_isolated(shared, "autoscaling-cluster", sys.executable, script("failing"))
    assert outcome["gpus=1"] == ["no driver", 2]
    assert outcome["gpus=0"] in (["no driver", 2], ["no driver", 3])  # an idle node may be replaced meanwhile


def test_a_fixed_kuberay_cluster_does_not_count_as_elastic(shared):
    kuberay = {"RAY_USAGE_STATS_KUBERAY_IN_USE": "1", "RAY_enable_autoscaler_v2": "1"}
    kuberay |= {"RAY_CLOUD_INSTANCE_ID": "head-pod", "RAY_NODE_TYPE_NAME": "headgroup"}
    assert "do not fit" in run_isolated(shared, script("fixed"), **kuberay)[0]


@pytest.mark.model
def test_the_slurm_script_runs_a_sweep_that_needs_all_of_its_nodes(shared, tiny_model):
    write_sweep([tiny_model], n=2, replicas=2, gpus_per_replica=1, engine="transformers", out="run")
    assert run_isolated(shared, script("slurm"), ROOT / "examples" / "slurm.sh")[0] == {"done": 3}


@pytest.mark.model
def test_a_detached_sweep_takes_its_inputs_along(shared, tiny_model):
    write_sweep([tiny_model], n=2)
    Path("helper.py").write_text("LONGEST = 3")
    Path("mine.py").write_text("import helper\ndef grade(item, reply): return len(reply) < helper.LONGEST")
    plan = json.loads(Path("plan.yaml").read_text())
    plan["evaluations"][-1] = {
        "bench": {"benchmark": "questions.jsonl", "scorer": "mine.py", "max_new_tokens": 2}
    }
    Path("plan.yaml").write_text(json.dumps(plan))
    states, _ = run_isolated(
        shared, script("detached"), RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=os.urandom(16).hex()
    )
    assert states == {"done": 3}


@pytest.mark.model
def test_models_adapters_inputs_and_the_run_folder_may_be_on_s3(shared, tiny_model, save_adapter):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    save_adapter("adapter", 1)
    write_sweep(
        [{"model": "s3://bucket/models/step-*", "adapters": "s3://bucket/adapter"}],
        n=2,
        texts="s3://bucket/texts/",
    )
    keys = {
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "s3cr3t-of-the-test",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    keys |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
        "XDG_CACHE_HOME": os.path.abspath("cache"),
    }
    outcome, printed = run_isolated(shared, script("stored"), tiny_model, **keys)
    assert outcome == {
        "states": {"done": 6},
        "again": {"done": 6},
        "changed": {"done": 3, "waiting": 3},
        "samples": 4,
    }
    assert len(list(Path("cache").rglob("*.safetensors"))) == 2
    assert "s3cr3t" not in printed and not any(
        b"s3cr3t" in file.read_bytes() for file in Path("copy").rglob("*.*")
    )
