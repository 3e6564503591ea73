"""Asks the cluster at RAY_ADDRESS for workers that cannot start. Prints the error, and the nodes tried."""

import json
import os
from contextlib import closing
from pathlib import Path

import ray

from stagewise import RunError
from stagewise.cluster.actor_pool import ActorPool
from stagewise.cluster.actor_scheduler import ActorScheduler
from stagewise.cluster.pool_scaler import ALL_THAT_FIT
from stagewise.cluster.resources import Resources

ray.init(log_to_driver=False)
outcomes = {}
for gpus in 0, 1:
    log = os.path.abspath(f"nodes-{gpus}")

    def fail(log=log):
        with open(log, "a") as file:
            print(ray.get_runtime_context().get_node_id(), file=file)
        raise RunError("no driver")

    scheduler = ActorScheduler(Resources.now(bool(gpus)), gpus)
    with closing(ActorPool("toy", fail, scheduler, ALL_THAT_FIT)) as pool:
        try:
            pool.call_any(repr)
        except RunError as error:
            outcomes[f"gpus={gpus}"] = str(error), len(set(Path(log).read_text().split()))
ray.shutdown()  # it prints what warnings it has left
print(json.dumps(outcomes))
