"""Starts a head with Ray's read-only autoscaler, and prints what comes of asking for three GPUs."""

import json
import os
import tempfile

import ray

from stagewise import InputError
from stagewise.cluster.resources import Resources

os.environ["RAY_TMPDIR"] = tempfile.mkdtemp()
ray.init("local", num_cpus=1, num_gpus=1, include_dashboard=False, log_to_driver=False)
try:
    print(json.dumps(f"{Resources.now().plan(3, 1)[0]} replicas are planned"))
except InputError as error:
    print(json.dumps(str(error)))
