"""A crew of real Ray actors around a toy worker: faults, growth and the tail."""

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
from stagewise.cluster import staffing
from stagewise.cluster.actor_pool import ActorPool
from stagewise.cluster.resources import Resources
from stagewise.runner.loop import run_stages
from stagewise.runner.replica_model import open_model
from stagewise.schemas.errors import WorkerLost
from stagewise.schemas.settings.shared import ModelSettings

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


class Toy:
    capacity = 40

    def __init__(self):
        self.submit = lambda task, pool=ThreadPoolExecutor(1): pool.submit(self.work, task)  # noqa: B008

    def work(self, task):
        if task == "exit":
            os._exit(1)
        if task == "raise":
            raise ValueError("a bad item")
        if isinstance(task, Path) and not task.exists():
            task.touch()
            raise WorkerLost("its engine died")
        time.sleep(0.15 * (task == os.getpid()))  # a task can name the process that it is slow in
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


def crew_of(least, most):
    crew = ActorPool("toy", Toy, staffing.Staffing(Resources.now(), (least, most), gpus=0))
    crew.open(lambda toy: (toy.capacity, None))
    crew.expect(None)
    return closing(crew)


@pytest.mark.parametrize(
    ("bad", "cause"), [("exit", "it ended its toy"), ("raise", "ValueError: a bad item")]
)
def test_an_item_that_always_fails_is_named_and_costs_no_other(one_ray, bad, cause):
    stage = Listed([0] * 5 + [bad] + [0] * 20)
    with crew_of(1, 1) as crew, pytest.raises(RunError, match=f"1 task.*item 5: .*{cause}"):
        run_stages([(stage, crew)], lambda: None)
    assert sorted(tag for tag, _ in stage.answers) == [at for at in range(26) if at != 5]


def test_a_worker_that_dies_inside_its_actor_is_replaced(one_ray, tmp_path):
    with crew_of(1, 1) as crew:
        assert crew.submit(0).result(60) != crew.submit(tmp_path / "once").result(60)


def test_an_idle_actor_takes_over_what_a_slow_one_has_not_begun_and_is_then_let_go(one_ray, monkeypatch):
    with crew_of(2, 2) as crew:
        wait_until(lambda: crew.state()["ready"] == 2)
        slow = crew.submit(0).result(60)
        futures = [crew.submit(slow) for _ in range(80)]
        assert [future.result(60) for future in futures].count(slow) < 32
        monkeypatch.setattr(staffing, "IDLE_SECONDS", 0.2)
        crew.staffing._pool = (1, 2)
        wait_until(lambda: crew.state()["ready"] == 1, 20)


def test_a_model_that_waits_for_a_gpu_holds_up_no_other(tiny_model):
    """Otherwise the one that has the GPU would never finish and give it up."""
    is_waiting, is_free = threading.Event(), threading.Event()

    def settle(checkpoint, asked):
        if not is_waiting.is_set():
            is_waiting.set()
            is_free.wait(30)
        return asked

    def setup():
        settings = ModelSettings(model=tiny_model, quiet=True)
        with open_model(settings.model_options(chat=False), settings.run_options) as replica_model:
            replica_model.start = lambda: SimpleNamespace(settle=settle)
            return replica_model.setup

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(setup)
        is_waiting.wait(30)
        assert pool.submit(setup).result(10).chat is False and not first.done()
        is_free.set()
