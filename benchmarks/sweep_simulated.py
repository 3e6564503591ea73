"""The driver and the run folder under load, with SIMULATED replicas and sandboxes on a real Ray.

    python benchmarks/sweep_simulated.py [--samples 100000,1000000] [--replicas 64] [--rate 10500]

A simulated replica runs 256 samples at a time, each for a random time, and all together can make `--rate` a
second. A simulated sandbox answers at once. No model is loaded and no program is run.
"""

import argparse
import gc
import heapq
import json
import math
import os
import random
import resource
import sys
import tempfile
import threading
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

from common import STAGEWISE, timed

import stagewise
from stagewise.schemas.generation import EngineRequirements, Sample
from stagewise.schemas.grading import Verdict

ROWS = 256  # samples that a replica runs at a time
PROBLEMS = 164  # in HumanEval


class Promise:
    """The least that an actor needs of a future, since the simulations share the driver's cores."""

    def __init__(self, answer=None):
        self.answer = answer
        self.callback = None

    def add_done_callback(self, callback):
        self.callback = callback
        if self.answer:
            callback(self)

    def exception(self):
        return None

    def result(self):
        return self.answer


class SimulatedReplica:
    capacity = 2 * ROWS

    def __init__(self, seconds, logs, replicas, *arguments):
        self.seconds = seconds
        self.logs = Path(logs)
        self.replicas = replicas
        self.waiting = deque()
        self.running = []  # a heap of (finishing time, seed, future)
        self.history = []  # of (time, share of the rows in use, samples finished)

    def resolve_setup(self, checkpoint, requested):
        return replace(requested, engine="simulated", chat=False, window=4096)

    def measure(self, *arguments):
        return EngineRequirements(512), 1

    def load(self, *arguments):
        (self.logs / f"{os.getpid()}.up").touch()
        while len(list(self.logs.glob("*.up"))) < self.replicas:  # so that none starts while others import
            time.sleep(1)
        gc.disable()
        threading.Thread(target=self.serve, daemon=True).start()
        return self.capacity, {}

    def submit(self, checkpoint_and_request):
        _, request = checkpoint_and_request
        future = Promise()
        self.waiting.append((request.seed, future))
        return future

    def serve(self):
        while True:
            now = time.time()
            finished = 0
            while self.running and self.running[0][0] <= now:
                _, seed, future = heapq.heappop(self.running)
                future.answer = Sample(f"    return {seed}\n" + "    # filler\n" * 25, 80, False)
                future.callback(future)
                finished += 1
            while self.waiting and len(self.running) < ROWS:
                seed, future = self.waiting.popleft()
                heapq.heappush(self.running, (now + self.seconds * random.uniform(0.5, 1.5), seed, future))
            self.history.append((now, len(self.running) / ROWS, finished))
            time.sleep(0.1)

    def close(self):
        (self.logs / f"{os.getpid()}.json").write_text(json.dumps(self.history))


class SimulatedSandbox:
    capacity = 2048
    layers = ("simulated",)

    def __init__(self, *arguments):
        pass

    def submit(self, program):
        return Promise(Verdict("wrong answer", "simulated", 0.001))

    def close(self):
        pass


def one_run(samples, replicas, rate):
    import numpy as np
    import pyarrow.dataset
    import ray

    from stagewise.cluster import replica_pool, runtime_env, sandbox_pool
    from stagewise.cluster.startup import staying_local

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("model")
        for name in ("config.json", "model.safetensors"):
            Path("model", name).touch()
        seconds = ROWS * replicas / rate
        replica_pool.Replica = lambda *arguments: SimulatedReplica(seconds, folder, replicas, *arguments)
        sandbox_pool._node_sandbox = SimulatedSandbox
        runtime_env.embedded = True
        plan = {"models": "./model", "replicas": replicas, "sandboxes": 4, "out": "run"}
        Path("plan.yaml").write_text(
            json.dumps(plan | {"evaluations": {"code": {"n": math.ceil(samples / PROBLEMS)}}})
        )
        with staying_local():
            ray.init("local", num_cpus=10, num_gpus=replicas, include_dashboard=False, log_to_driver=False)
        result = stagewise.run("plan.yaml", quiet=True)
        ended = time.time()
        ray.shutdown()
        assert not result.exit_status, result.notes
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"report: {timed([STAGEWISE, 'report', 'run']).seconds:.1f} s, "
            f"{os.path.getsize('run/report.html'):,} bytes"
        )
        history = np.concatenate([json.loads(path.read_text()) for path in Path().glob("*.json")])
        times, busy_shares, finished_counts = history.T
        busy_times = times[busy_shares > 0]
        first, last = busy_times.min(), busy_times.max()
        # The first and the last batch are a ramp, whatever the driver does.
        start, end = first + 1.5 * seconds, last - 2 * seconds
        is_steady = (times > start) & (times < end)
        rows = pyarrow.dataset.dataset("run/verdicts").count_rows()
    pace = "none"
    if end > start:
        steady_rate = finished_counts[is_steady].sum() / (end - start)
        pace = f"{steady_rate:,.0f}/s and {busy_shares[is_steady].mean():.1%} busy"
    print(
        f"SIMULATED, {rows:,} samples on {replicas} replicas: steady {pace}; {rows / (last - first):,.0f}/s "
        f"with the ramps; {ended - last:.0f} s more to test and score; driver {peak:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", default="100000,1000000")
    parser.add_argument("--replicas", type=int, default=64)
    parser.add_argument("--rate", type=int, default=10500)
    options = parser.parse_args()
    if "," not in options.samples:
        one_run(int(options.samples), options.replicas, options.rate)
    else:
        for count in options.samples.split(
            ","
        ):  # a process for every run, so that its peak memory is its own
            others = ("--replicas", options.replicas, "--rate", options.rate)
            output = timed([sys.executable, __file__, "--samples", count, *others]).output
            print(*output.splitlines()[-2:], sep="\n", flush=True)
