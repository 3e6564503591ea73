"""Asks the cluster at RAY_ADDRESS for workers that cannot start. Prints the error, and the nodes tried."""

import json
import os
from contextlib import closing
from pathlib import Path

import ray

from stagewise import RunError
from stagewise.cluster.actor_pool import ActorPool
from stagewise.cluster.resources import Resources
from stagewise.cluster.staffing import ALL_THAT_FIT, Staffing

ray.init(log_to_driver=False)
found = {}
for gpus in 0, 1:
    log = os.path.abspath(f"nodes-{gpus}")

    def fail(log=log):
        with open(log, "a") as file:
            print(ray.get_runtime_context().get_node_id(), file=file)
        raise RunError("no driver")

    with closing(ActorPool("toy", fail, Staffing(Resources.now(bool(gpus)), ALL_THAT_FIT, gpus))) as crew:
        try:
            crew.ask(repr)
        except RunError as error:
            found[f"gpus={gpus}"] = str(error), len(set(Path(log).read_text().split()))
ray.shutdown()  # it prints what warnings it has left
print(json.dumps(found))
