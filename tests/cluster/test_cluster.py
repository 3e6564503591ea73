"""Ray: an embedded one keeps to this machine, and a given one is used whole."""

import ipaddress
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import ray
from ray.cluster_utils import Cluster
from support import ADD, cli, wait_until, write_lines

import stagewise
from stagewise.cluster import autoscaler, trials
from stagewise.cluster.faults import summarize
from stagewise.cluster.resources import Node, Resources
from stagewise.cluster.runtime_env import runtime_env_options
from stagewise.cluster.startup import connected, staying_local
from stagewise.schemas.generation import Placement

BRIEF = ("--limit", 2, "-n", 4, "--max-new-tokens", 4)


@pytest.mark.parametrize(("command", "options"), [("code", BRIEF), ("perplexity", ("a.txt",))])
@pytest.mark.ray
@pytest.mark.model
def test_an_embedded_run_listens_on_loopback_and_contacts_nothing(tiny_model, engine, command, options):
    """It runs in a network namespace of its own, so that no stray call could leave the machine."""
    alone = ["unshare", "--net", *([] if os.getuid() == 0 else ["--map-root-user"])]
    if not (shutil.which("strace") and shutil.which("ip")) or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs strace, ip and a network namespace")
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,listen,connect,sendto,sendmmsg",
        "-o",
        "calls",
    ]
    prefix = [*alone, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *trace]
    Path("a.txt").write_text("A few words.")
    done = cli(command, tiny_model, *options, "--engine", engine, prefix=prefix, HOME=os.getcwd())
    assert done.returncode == 0, done.stderr
    calls = re.findall(r'(?m)^.*?(?:inet_addr\(|AF_INET6, )"(.*?)".*$', Path("calls").read_text())
    addresses = {ipaddress.ip_address(text.removeprefix("::ffff:")) for text in calls}
    assert addresses and all(address.is_loopback for address in addresses), addresses
    assert Path(".ray/auth_token").exists()


@pytest.fixture
def cluster():
    """A head with no CPUs, and two nodes with one CPU and one logical GPU each."""
    with staying_local():
        nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        for _ in range(2):
            nodes.add_node(num_cpus=1, num_gpus=1)
        yield nodes
        ray.shutdown()
        nodes.shutdown()


@pytest.mark.ray
@pytest.mark.model
def test_a_cluster_gets_a_replica_for_each_gpu_and_a_sandbox_for_each_node(cluster, tiny_model):
    ray.init(cluster.address)
    result = stagewise.code(tiny_model, limit=2, n=8, max_new_tokens=4, quiet=True)
    assert result.sampled == 16 and ray.is_initialized()
    assert len(ray._private.state.actors()) == 4
    with pytest.raises(stagewise.InputError, match=r"3 replica\(s\) with 1 GPU\(s\) each do not fit"):
        stagewise.code(tiny_model, replicas=3, quiet=True)


@pytest.mark.ray
@pytest.mark.model
def test_a_trials_process_ends_with_it_so_that_its_gpu_memory_is_free(cluster, monkeypatch):
    def on_worker(name, *arguments):
        with open(log, "a") as file:
            print(name, os.getpid(), file=file)
        from stagewise.models.training import loop

        return getattr(loop, name)(*arguments)

    log = os.path.abspath("log")
    monkeypatch.setattr(trials, "_on_worker", on_worker)
    ray.init(cluster.address)
    texts = write_lines("a.jsonl", [{"text": f"Text number {index} of a few."} for index in range(40)])
    stagewise.scaling_study("tiny", texts, subsets=4, seeds=1, quiet=True)
    pids = [int(line.split()[1]) for line in Path(log).read_text().splitlines() if line.startswith("train")]
    assert len(set(pids)) == len(pids) == 4
    wait_until(lambda: not any(map(psutil.pid_exists, pids)), 30)


@pytest.mark.ray
def test_a_second_cluster_in_one_process_gets_the_package_too():
    for _ in range(2):
        with staying_local():
            nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
            try:
                ray.init(nodes.address)
                task = ray.remote(**runtime_env_options())(lambda: "started")
                assert ray.get(task.remote()) == "started"
            finally:
                ray.shutdown()
                nodes.shutdown()


def test_staying_local_leaves_ray_and_the_environment_as_they_were(monkeypatch):
    monkeypatch.setenv("VLLM_HOST_IP", "set by the user")
    node_class = ray._private.node.Node
    environment, methods = dict(os.environ), dict(vars(node_class))
    with pytest.raises(KeyboardInterrupt), staying_local():
        assert os.environ["VLLM_HOST_IP"] == "127.0.0.1"
        assert node_class.start_api_server is not methods["start_api_server"]
        os.environ["SET_BY_RAY"] = "1"
        raise KeyboardInterrupt
    assert dict(os.environ) == environment
    assert dict(vars(node_class)) == methods


def test_an_error_that_quotes_a_traceback_is_told_by_its_cause():
    error = RuntimeError(
        "No set-up.\nTraceback (most recent call last):\n  File 'a'\n    b\nOSError: disk full"
    )
    assert summarize(error) == "RuntimeError: No set-up. OSError: disk full"


@pytest.mark.ray
def test_execute_spreads_over_a_cluster_with_the_same_verdicts(cluster):
    write_lines("problems.jsonl", [ADD])
    rows = (
        {"task_id": "own/add", "completion": f"    return a + b + {index % 4}  # {index}"}
        for index in range(400)
    )
    options = ("--benchmark", "problems.jsonl", "--address", cluster.address, "--json")
    done = cli("execute", write_lines("samples.jsonl", rows), *options)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["metrics"]["pass@1"]["value"] == pytest.approx(0.25)


@pytest.mark.ray
@pytest.mark.model
def test_perplexity_and_similarity_spread_over_a_cluster(cluster, tiny_model):
    rows = [
        {"text": f"text {index}", "prediction": f"a {index} " * 90, "reference": "a 7 b"}
        for index in range(300)
    ]
    write_lines("rows.jsonl", rows)
    on_cluster = cli("similarity", "rows.jsonl", "--address", cluster.address, "--json")
    assert json.loads(on_cluster.stdout) == stagewise.similarity("rows.jsonl").to_dict()
    done = cli("perplexity", tiny_model, "rows.jsonl", "--address", cluster.address, "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["count"] == 300, done.stderr


@pytest.mark.parametrize("has_autoscaler", [False, True])
@pytest.mark.ray
def test_a_cluster_of_cloud_instances_grows_only_if_an_autoscaler_runs(monkeypatch, has_autoscaler):
    monkeypatch.setenv("RAY_CLOUD_INSTANCE_ID", "head-1")
    monkeypatch.setattr(autoscaler, "_REPORT_TIMEOUT_SECONDS", 1)
    with connected(None):
        if has_autoscaler:  # in a container of its own, as on KubeRay
            ray.experimental.internal_kv._internal_kv_put(b"AutoscalerMetricsAddress", b"127.0.0.1:1")
        assert Resources.now().can_grow == has_autoscaler


@pytest.mark.model
def test_an_address_where_nothing_listens_is_an_error(tiny_model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = cli("code", tiny_model, "--address", "{}:{}".format(*unused.getsockname()))
    assert done.returncode == 2 and "Cannot join a Ray cluster" in done.stderr


@pytest.mark.parametrize(
    ("resources", "gpus", "expected"),
    [
        (Resources([Node(2, 0)], 0), None, (1, Placement(0, 2))),
        (Resources([Node(16, 8)], 4), None, (4, Placement(1, 4))),
        (Resources([Node(8, 3), Node(8, 3)], 6), 2, (2, Placement(2, 8))),
        (Resources([Node(0, 0), Node(4, 0)], 0, can_grow=True), 1, (1, Placement(1, 4))),
    ],
)
def test_replicas_follow_the_free_gpus(resources, gpus, expected):
    assert resources.plan(None, gpus) == expected


@pytest.mark.ray
@pytest.mark.model
def test_the_api_works_inside_a_running_event_loop(tiny_model):
    script = f"""
import asyncio, stagewise
async def main():
    print(stagewise.code({str(tiny_model)!r}, limit=1, n=2, max_new_tokens=2, quiet=True).sampled)
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"
