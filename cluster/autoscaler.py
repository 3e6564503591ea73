"""Whether an autoscaler can add nodes to the cluster, and asking it for one."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import psutil
import ray
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.util.placement_group import placement_group, remove_placement_group

_REPORT_TIMEOUT_SECONDS = 15  # a cluster whose autoscaler has not reported by then is taken to have none
_POLL_SECONDS = 0.5
_GCS_TIMEOUT_SECONDS = 30


def can_add_nodes() -> bool:
    return _can_add_nodes(_global_worker().node.session_name)


def request_node(bundle: dict[str, float], check_stopped: Callable[[], object]) -> None:
    """Wait for a node with these resources, unless no autoscaler can add one.

    `check_stopped` is called while waiting, and may raise to end the wait.
    """
    group = placement_group([bundle])
    deadline = time.monotonic() + _REPORT_TIMEOUT_SECONDS
    try:
        while not group.wait(_POLL_SECONDS):
            check_stopped()
            has_reported = _autoscaling_state().autoscaler_state_version > 0
            if not has_reported and time.monotonic() > deadline:
                return
            if is_infeasible(bundle):
                return
    finally:
        remove_placement_group(group)


def is_infeasible(bundle: dict[str, float]) -> bool:
    """Whether the autoscaler has no node type for a pending placement group with this bundle.

    That is all that Ray reveals about the autoscaler's node types.
    """
    for group in _autoscaling_state().infeasible_gang_resource_requests:
        if any(dict(request.resources_bundle) == bundle for request in group.requests):
            return True
    return False


@cache
def _can_add_nodes(session_name: str) -> bool:
    """An elastic cluster has cloud instance ids, and an autoscaler that reports and has a configuration.

    A fixed KubeRay cluster has the first two as well. Only its autoscaler's command line tells it apart.
    """
    gcs = _global_worker().gcs_client
    if not any(node.instance_id for node in gcs.get_all_node_info().values()):
        return False
    deadline = time.monotonic() + _REPORT_TIMEOUT_SECONDS  # KubeRay starts its autoscaler after the head
    while not gcs.internal_kv_exists(b"AutoscalerMetricsAddress", None):
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)

    # A nested function is pickled by value, so it runs on a head that lacks Stagewise.
    def is_autoscaler_read_only() -> bool:
        for process in psutil.process_iter(["cmdline"]):
            command = " ".join(process.info["cmdline"] or ())
            is_autoscaler = "/monitor.py " in command and session_name in command
            if is_autoscaler and "--autoscaling-config" not in command:
                return True
        return False

    on_head = {"node:__internal_head__": 0.001}
    task = ray.remote(is_autoscaler_read_only).options(num_cpus=0, resources=on_head)
    return not ray.get(task.remote())


def _autoscaling_state() -> Any:
    status = _global_worker().gcs_client.get_cluster_status(timeout_s=_GCS_TIMEOUT_SECONDS)
    return GetClusterStatusReply.FromString(status).autoscaling_state


def _global_worker() -> Any:
    return ray._private.worker.global_worker
