"""Runs plan.yaml on the cluster at RAY_ADDRESS, and prints how many workers that had."""

import json
import subprocess
import time

import ray

ray.init(log_to_driver=False)


def workers():
    time.sleep(0.5)
    return sum(node["Alive"] for node in ray.nodes()) - 1


counts = [workers()]
with subprocess.Popen(
    ["stagewise", "run", "plan.yaml", "--address", "auto", "--json"], stdout=subprocess.PIPE
) as sweep:
    while sweep.poll() is None:
        counts.append(workers())
    states = json.loads(sweep.stdout.read())["states"]
deadline = time.monotonic() + 120
while counts[-1] and time.monotonic() < deadline:
    counts.append(workers())
print(json.dumps({"first": counts[0], "most": max(counts), "last": counts[-1], "states": states}))
