"""A pool of real Ray actors around a toy worker: faults, growth and the tail."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
from support import wait_until

from stagewise import RunError
from stagewise.cluster import pool_scaler
from stagewise.cluster.actor_pool import ActorPool
from stagewise.cluster.actor_scheduler import ActorScheduler
from stagewise.cluster.resources import Resources
from stagewise.runner.loop import run_stages
from stagewise.runner.replica_model import open_model
from stagewise.schemas.errors import WorkerLost
from stagewise.schemas.settings.shared import ModelSettings

pytestmark = pytest.mark.ray

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


class Toy:
    capacity = 40

    def __init__(self):
        self._executor = ThreadPoolExecutor(1)

    def submit(self, request):
        return self._executor.submit(self.work, request)

    def work(self, request):
        if request == "exit":
            os._exit(1)
        if request == "raise":
            raise ValueError("a bad item")
        if isinstance(request, Path) and not request.exists():
            request.touch()
            raise WorkerLost("its engine died")
        if request == os.getpid():  # a request can name the process in which it is slow
            time.sleep(0.15)
        return os.getpid()

    def close(self):
        pass


class Listed:
    def __init__(self, tasks):
        self.tasks, self.answers = enumerate(tasks), []

    def take(self):
        return next(self.tasks, None)

    def done(self, tag, answer):
        self.answers.append((tag, answer))

    def name(self, tag):
        return f"item {tag}"


def toy_pool(min_actors, max_actors):
    pool = ActorPool("toy", Toy, ActorScheduler(Resources.now(), gpus=0), (min_actors, max_actors))
    pool.start(lambda toy: (toy.capacity, None))
    pool.scale_for(None)
    return closing(pool)


@pytest.mark.parametrize(
    ("bad", "cause"), [("exit", "it ended its toy"), ("raise", "ValueError: a bad item")]
)
def test_an_item_that_always_fails_is_named_and_costs_no_other(one_ray, bad, cause):
    stage = Listed([0] * 5 + [bad] + [0] * 20)
    with toy_pool(1, 1) as pool, pytest.raises(RunError, match=f"1 task.*item 5: .*{cause}"):
        run_stages([(stage, pool)], lambda: None)
    assert sorted(tag for tag, _ in stage.answers) == [index for index in range(26) if index != 5]


def test_a_worker_that_dies_inside_its_actor_is_replaced(one_ray, tmp_path):
    with toy_pool(1, 1) as pool:
        assert pool.submit(0).result(60) != pool.submit(tmp_path / "once").result(60)


def test_an_idle_actor_takes_over_what_a_slow_one_has_not_started_and_is_then_removed(one_ray, monkeypatch):
    with toy_pool(2, 2) as pool:
        wait_until(lambda: pool.state()["ready"] == 2)
        slow = pool.submit(0).result(60)
        futures = [pool.submit(slow) for _ in range(80)]
        assert [future.result(60) for future in futures].count(slow) < 32
        monkeypatch.setattr(pool_scaler, "IDLE_SECONDS", 0.2)
        pool._scaler._size = (1, 2)
        wait_until(lambda: pool.state()["ready"] == 1, 20)


@pytest.mark.model
def test_a_model_that_waits_for_a_gpu_holds_up_no_other(tiny_model):
    """Otherwise the one that has the GPU would never finish and give it up."""
    is_waiting, is_free = threading.Event(), threading.Event()

    def resolve_setup(checkpoint, requested):
        if not is_waiting.is_set():
            is_waiting.set()
            is_free.wait(30)
        return requested

    def setup():
        settings = ModelSettings(model=tiny_model, quiet=True)
        with open_model(settings.model_options(chat=False), settings.run_options) as replica_model:
            replica_model.start = lambda: SimpleNamespace(resolve_setup=resolve_setup)
            return replica_model.setup

    with ThreadPoolExecutor(2) as executor:
        first = executor.submit(setup)
        is_waiting.wait(30)
        assert executor.submit(setup).result(10).chat is False and not first.done()
        is_free.set()
