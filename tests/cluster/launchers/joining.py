"""Stands in for `ray start --address`, which Ray does not offer on loopback."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.scripts.scripts import start

options = start.make_context("start", sys.argv[3:]).params
sizes = {name: options[name] for name in ("num_cpus", "num_gpus", "object_store_memory")}
node = Node(RayParams(gcs_address=options["address"], **sizes), head=False)
signal.pause()
