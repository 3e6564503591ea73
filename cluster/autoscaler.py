"""Whether an autoscaler can add nodes to the cluster, and asking it for one."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import psutil
import ray
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.util.placement_group import placement_group, remove_placement_group

_SILENT_SECONDS = 15  # after which a cluster is taken to have no autoscaler that reports


def can_add_nodes() -> bool:
    return _can_add_nodes(_worker().node.session_name)


def request_node(bundle: dict[str, float], stop: Callable[[], object]) -> None:
    """Wait for a node with these resources, unless the autoscaler has none. `stop` is called meanwhile."""
    group, started = placement_group([bundle]), time.monotonic()
    try:
        while not group.wait(0.5):
            stop()
            is_silent = not _state().autoscaler_state_version and time.monotonic() - started > _SILENT_SECONDS
            if is_silent or refuses(bundle):
                return
    finally:
        remove_placement_group(group)


def refuses(bundle: dict[str, float]) -> bool:
    """Ray does not tell what nodes an autoscaler may add, only that none will do for a waiting group."""
    requests = (request for gang in _state().infeasible_gang_resource_requests for request in gang.requests)
    return any(dict(request.resources_bundle) == bundle for request in requests)


@cache
def _can_add_nodes(session: str) -> bool:
    """Instance ids do not settle it, since KubeRay gives one to each pod of a fixed cluster too.

    Such a cluster even runs an autoscaler that reports like any other. Only its command line shows that it
    has no configuration, and so can start nothing.
    """
    gcs = _worker().gcs_client
    if not any(node.instance_id for node in gcs.get_all_node_info().values()):
        return False
    deadline = time.monotonic() + _SILENT_SECONDS  # KubeRay starts its autoscaler after the head
    while not gcs.internal_kv_exists(b"AutoscalerMetricsAddress", None):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)

    def is_read_only() -> bool:  # nested, so that it is sent whole: the head may lack Stagewise
        commands = (" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
        monitors = [command for command in commands if "/monitor.py " in command and session in command]
        return any("--autoscaling-config" not in command for command in monitors)

    on_head = ray.remote(is_read_only).options(num_cpus=0, resources={"node:__internal_head__": 0.001})
    return not ray.get(on_head.remote())


def _state() -> Any:
    status = _worker().gcs_client.get_cluster_status(timeout_s=30)
    return GetClusterStatusReply.FromString(status).autoscaling_state


def _worker() -> Any:
    return ray._private.worker.global_worker
