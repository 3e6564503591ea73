"""Faults on a cluster of three real Ray nodes: places where nothing starts, hangs and draining."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest
import ray
from ray.cluster_utils import Cluster
from ray.core.generated.autoscaler_pb2 import DrainNodeReason
from support import ADD, ADD_PROBLEM, RIGHT, cli, grade, saved_rows, survivors, wait_until, write_lines

import stagewise
from stagewise import InputError, RunError
from stagewise.cluster import actor_replacement, health, replica_pool, start_backoff
from stagewise.cluster.actor_pool import ActorPool
from stagewise.cluster.actor_scheduler import ActorScheduler
from stagewise.cluster.pool_scaler import ALL_THAT_FIT
from stagewise.cluster.resources import Resources, alive_nodes
from stagewise.cluster.sandbox_pool import SandboxPool
from stagewise.cluster.startup import staying_local
from stagewise.schemas.grading import Limits, Program

pytestmark = pytest.mark.ray

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])

STALL_SECONDS = 3


@pytest.fixture(scope="module")
def cluster():
    """A head with no CPUs, a node with two logical GPUs, and a node with one."""
    with staying_local():
        nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        for gpus in 2, 1:
            nodes.add_node(num_cpus=1, num_gpus=gpus)
        ray.init(nodes.address, log_to_driver=False)
        yield nodes
        ray.shutdown()
        nodes.shutdown()


@pytest.fixture(autouse=True)
def _gpus_come_back(cluster):
    yield
    wait_until(lambda: ray.available_resources().get("GPU") == ray.cluster_resources()["GPU"], 60)


def place():
    return ray.get_runtime_context().get_node_id(), os.environ.get("CUDA_VISIBLE_DEVICES")


class Toy:
    """A worker whose requests are pickled functions, which it calls with itself."""

    capacity = 10

    def __init__(self):
        self.progress = 0
        self._executor = ThreadPoolExecutor(1)

    def submit(self, request):
        return self._executor.submit(ray.cloudpickle.loads(request), self)

    def close(self):
        pass


def toys(gpus, size=ALL_THAT_FIT):
    return closing(ActorPool("toy", Toy, ActorScheduler(Resources.now(), gpus), size))


def start(pool, check=lambda: None):
    def load(toy):
        check()
        return toy.capacity, place()

    pool.start(load)
    return pool.wait_until_ready()


def run(pool, request):
    return pool.submit(ray.cloudpickle.dumps(request))


def fail_in_first_places(log, count, by_node=False, crash=False):
    """The first `count` places where this runs are bad, and stay so."""
    here = place()[0] if by_node else str(place())
    with open(log, "a") as file:
        print(here, file=file)
    if here in list(dict.fromkeys(log.read_text().splitlines()))[:count]:
        if crash:
            os._exit(1)
        raise RunError("The GPU cannot be used: its driver is too old")
    return here


@pytest.mark.parametrize(("gpus", "bad", "crash"), [(1, 2, False), (1, 2, True), (0, 1, False)])
def test_a_worker_that_cannot_load_is_tried_in_each_other_place(tmp_path, caplog, gpus, bad, crash):
    with toys(gpus, (1, 1)) as pool:
        start(pool, partial(fail_in_first_places, tmp_path / "log", bad, crash=crash))
        working = run(pool, lambda toy: str(place())).result(60)
    tried = Path("log").read_text().splitlines()
    assert len(set(tried)) == len(tried) == bad + 1 and working == tried[-1]
    assert caplog.text.count("A toy could not start, and the run goes on") == bad


def test_a_call_that_fails_is_sent_to_another_node(tmp_path):
    with toys(1) as pool:
        node = pool.call_any(lambda toy: fail_in_first_places(tmp_path / "log", 1, by_node=True))
    assert node != Path("log").read_text().split()[0]


def test_the_others_go_on_beside_a_bad_gpu_which_is_tried_again_later(tmp_path, monkeypatch):
    monkeypatch.setattr(start_backoff, "FIRST_BACKOFF_SECONDS", 2)
    with toys(1, (3, 3)) as pool:
        pool.scale_for(None)
        start(pool, partial(fail_in_first_places, tmp_path / "log", 1))
        wait_until(lambda: pool.state()["ready"] == 2)
        bad = Path("log").read_text().splitlines()[0]
        wait_until(lambda: Path("log").read_text().count(bad) > 1)
        assert run(pool, lambda toy: str(place())).result(60) != bad
        write_lines("log", ["a place that is never used"])
        wait_until(lambda: pool.state()["ready"] == 3)


@pytest.mark.parametrize(("gpus", "places"), [(1, 3), (0, 2)])
@pytest.mark.parametrize("step", [start, lambda pool, check: pool.call_any(lambda toy: check())])
def test_the_run_stops_with_the_cause_when_no_place_is_left(tmp_path, step, gpus, places):
    with (
        toys(gpus) as pool,
        pytest.raises(RunError, match=r"^The GPU cannot be used: .* old$"),
    ):
        step(pool, partial(fail_in_first_places, tmp_path / "log", 9))
    assert len(set(Path("log").read_text().splitlines())) == places


def test_two_models_that_cannot_start_do_not_wait_for_each_others_gpus(tmp_path):
    check = partial(fail_in_first_places, tmp_path / "log", 9)
    with toys(1) as first, toys(1) as second, ThreadPoolExecutor(2) as executor:
        starts = [executor.submit(start, pool, check) for pool in (first, second)]
        for started, pool in zip(starts, (first, second), strict=True):
            started.add_done_callback(lambda _, pool=pool: pool.close())  # as a sweep does
        assert all("too old" in str(started.exception(120)) for started in starts)


def test_a_worker_that_cannot_start_waits_for_a_busy_gpu_but_not_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(start_backoff, "FIRST_BACKOFF_SECONDS", 0.2)
    with toys(2) as busy, toys(1) as pool:
        start(busy)
        pool.start(lambda toy: fail_in_first_places(tmp_path / "log", 9))
        wait_until(lambda: Path("log").exists() and len(Path("log").read_text().splitlines()) > 3)
        wait_until(lambda: "too old" in pool.state()["waits_for"])
        monkeypatch.setattr(actor_replacement, "START_TIMEOUT_SECONDS", 0)
        with pytest.raises(RunError, match="too old"):
            pool.wait_until_ready()


def test_bad_input_is_tried_once_and_a_failed_call_ends_no_ready_worker():
    def refuse(kind, toy):
        raise kind("no such adapter")

    with toys(1, (1, 1)) as pool:
        process = pool.call_any(lambda toy: os.getpid())
        with pytest.raises(InputError, match="no such adapter"):
            pool.call_any(partial(refuse, InputError))
        start(pool)
        with pytest.raises(RunError, match="no such adapter"):
            pool.call_any(partial(refuse, RunError))
        assert run(pool, lambda toy: os.getpid()).result(60) == process


def test_a_worker_that_dies_is_reported_and_replaced(caplog):
    with toys(1, (1, 1)) as pool:
        node, _ = start(pool)
        first = run(pool, lambda toy: os.getpid()).result(60)
        psutil.Process(first).kill()
        assert run(pool, lambda toy: os.getpid()).result(60) != first
    assert f"A toy on node {node:.8} was lost, and is replaced" in caplog.text


@pytest.mark.model
def test_a_wrong_token_is_not_blamed_on_the_address(cluster, tiny_model, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    done = cli("code", tiny_model, "--address", cluster.address)
    assert done.returncode == 2 and "token" in done.stderr and "Give the address" not in done.stderr


@pytest.fixture
def short_stalls(monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", STALL_SECONDS)


def hang_once(marker, toy=None):
    """Return this process's id, but the first time start a child and hang."""
    if not marker.exists():
        marker.write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
        while True:  # as a GPU call does, it spins
            time.sleep(0.001)
    return os.getpid()


def hung_processes(marker):
    wait_until(lambda: marker.exists() and marker.read_text())
    return [psutil.Process(int(pid)) for pid in marker.read_text().split()]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_hung_worker_is_ended_with_its_children_and_its_work_moves(short_stalls, tmp_path, is_frozen):
    with toys(1, (1, 1)) as pool:
        start(pool)
        futures = [run(pool, partial(hang_once, tmp_path / "hung")) for _ in range(30)]
        processes = hung_processes(tmp_path / "hung")
        if is_frozen:
            for process in processes:
                process.suspend()
        assert processes[0].pid not in {future.result(120) for future in futures}
        assert not survivors(processes, 30)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_load_that_hangs_is_tried_elsewhere(short_stalls, tmp_path, monkeypatch, is_frozen):
    monkeypatch.setattr(health, "_LOADING_NO_PROGRESS_FACTOR", 1000 if is_frozen else 2)
    with toys(1, (1, 1)) as pool, ThreadPoolExecutor(1) as executor:
        answer = executor.submit(pool.call_any, partial(hang_once, tmp_path / "hung"))
        processes = hung_processes(tmp_path / "hung")
        if is_frozen:
            for process in processes:
                process.suspend()
        assert answer.result(120) != processes[0].pid and not survivors(processes, 30)


def test_long_generations_slow_downloads_and_those_who_wait_for_them_are_no_hang(
    short_stalls, tmp_path, monkeypatch, caplog
):
    def download():
        try:
            (tmp_path / "lock").mkdir()
        except FileExistsError:
            while not (tmp_path / "downloaded").exists():
                time.sleep(0.1)
            return
        for _ in range(4 * STALL_SECONDS):
            Path(os.devnull).write_bytes(bytes(10 << 20))
            time.sleep(1)
        (tmp_path / "downloaded").touch()

    def generate(toy):
        for toy.progress in range(3 * STALL_SECONDS):
            time.sleep(1)
        return "whole"

    monkeypatch.setattr(health, "_LOADING_NO_PROGRESS_FACTOR", 2)
    with toys(1, (2, 2)) as pool:
        pool.scale_for(None)
        start(pool, download)
        assert run(pool, generate).result(120) == "whole"
    assert not caplog.records


def processes_of(pool):
    actor = psutil.Process(pool.call_any(lambda worker: os.getpid()))
    return [actor, *actor.children(recursive=True)]


@pytest.mark.parametrize("first_frozen", [0, 1], ids=["the actor", "only its jails"])
def test_a_frozen_sandbox_is_ended_with_its_jails(short_stalls, first_frozen):
    with closing(SandboxPool(Resources.now(), Limits(cpu_seconds=1), 1, (1, 1))) as pool:
        assert grade(pool, RIGHT).passed
        processes = processes_of(pool)
        for process in processes[first_frozen:]:
            process.suspend()
        assert grade(pool, RIGHT).passed and len(processes) > 1 and not survivors(processes, 30)


def test_a_slow_sample_is_no_hang(short_stalls, caplog):
    with closing(SandboxPool(Resources.now(), Limits(cpu_seconds=8), 1, (1, 1))) as pool:
        verdict = pool.submit(Program(ADD_PROBLEM, f"import time\ntime.sleep(6)\n{RIGHT}", "solution"))
        assert verdict.result(120).passed and not caplog.records


@pytest.mark.model
@pytest.mark.parametrize("engine", ["transformers", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_no_sample_is_lost_or_doubled_when_a_replica_is_frozen_in_mid_run(
    tiny_model, engine, monkeypatch, caplog
):
    frozen = []
    submit = replica_pool.ReplicaPool.submit
    submitted = iter(range(10_000))

    def freeze_midway(pool, *arguments):
        if next(submitted) == 250:
            frozen.extend(processes_of(pool))  # vLLM's engine core among them
            for process in frozen:
                process.suspend()
            monkeypatch.setattr(health, "STALL_SECONDS", 10)
            monkeypatch.setattr(health, "_LOADING_SILENCE_FACTOR", 20)
        return submit(pool, *arguments)

    options = {"n": 400, "max_new_tokens": 4, "temperature": 1, "replicas": 1, "dtype": "float32"}
    options |= {"benchmark": write_lines("problems.jsonl", [ADD]), "engine": engine, "quiet": True}
    stagewise.code(tiny_model, out="calm", **options)
    monkeypatch.setattr(replica_pool.ReplicaPool, "submit", freeze_midway)
    assert stagewise.code(tiny_model, out="frozen", **options).sampled == 400
    calm, disturbed = (sorted(map(str, saved_rows(f"{out}/samples"))) for out in ("calm", "frozen"))
    assert disturbed == calm and len(set(calm)) == 400
    assert "did not respond" in caplog.text and not survivors(frozen, 30)


def test_a_draining_node_finishes_what_it_has_begun_and_gets_no_more(cluster, tmp_path):
    """It comes last, since the node goes."""

    def wait_for_gate(toy):
        (tmp_path / "begun").touch()
        while not (tmp_path / "gate").exists():
            time.sleep(0.05)
        return place()[0]

    with toys(1, (1, 1)) as pool:
        node, _ = start(pool)
        begun = run(pool, wait_for_gate)
        wait_until(Path("begun").exists)
        queued = [run(pool, lambda toy: place()[0]) for _ in range(30)]
        gcs = ray._private.worker.global_worker.gcs_client
        assert gcs.drain_node(node, DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION, "a spot notice", 0)[0]
        # The toy has started six requests, which is RUNNING_SHARE of its capacity.
        assert node not in {future.result(60) for future in queued[5:]}
        assert node not in {usable.id for usable in alive_nodes()}
        Path("gate").touch()
        assert begun.result(60) == node
        wait_until(lambda: not next(entry["Alive"] for entry in ray.nodes() if entry["NodeID"] == node))
