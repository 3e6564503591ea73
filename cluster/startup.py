"""Starts an embedded Ray that stays on this machine, or joins a cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from ..schemas.errors import InputError, RunError
from . import shipping

_EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: bind loopback, on any system
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
# The API server asks the cloud metadata addresses which provider this is, even with usage stats off, and Ray
# has no switch for it. One machine needs neither it, nor the autoscaler's monitor, nor forwarded logs.
_UNWANTED_PROCESSES = ("start_api_server", "start_monitor", "start_log_monitor")


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """A Ray that the caller's process has already joined is used, and left running."""
    if ray.is_initialized():
        yield
        return
    on_term = signal.getsignal(signal.SIGTERM)
    try:
        if address in (None, "local"):
            _start_embedded()
            shipping.embedded = True
        else:
            _join(str(address))
        if on_term and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_term)  # Ray's own handler prints a stack and exits with 15
        yield
    finally:
        shipping.embedded = False
        ray.shutdown(wait_for_processes=True)


@contextmanager
def staying_local() -> Iterator[None]:
    """Ray nodes that start in this block listen on loopback and contact nothing."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _EMBEDDED_ENVIRONMENT))
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        for name in _UNWANTED_PROCESSES:
            stack.enter_context(patch(f"ray._private.node.Node.{name}"))
        yield


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """A Ray that is interrupted while it starts leaves processes behind, and crashes this one as it exits."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held:
            signal.raise_signal(signal.SIGINT)


def _start_embedded() -> None:
    with _holding_ctrl_c(), staying_local():
        try:
            ray.init("local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise RunError(f"Ray did not start: {error}") from error


def _join(address: str) -> None:
    try:
        if address != "auto":
            # Ray itself would retry a wrong address for minutes.
            parts = urlsplit(f"//{address}")
            if "/" in address or not parts.port:
                raise ValueError("it is not HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        message = f"Cannot join a Ray cluster at --address {address}: {error}"
        if not isinstance(error, ray.exceptions.AuthenticationError):  # that one says how to get the token
            message += ". Give the address that `ray start` printed."
        raise InputError(message) from None
