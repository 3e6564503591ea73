"""Starts an embedded Ray that stays on this machine, or joins a cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._private.node import Node

from ..schemas.errors import InputError, RunError
from . import runtime_env

_EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: bind loopback, on any system
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
# The API server asks the cloud metadata addresses which provider this is, even with usage stats off, and Ray
# has no switch for it. One machine needs neither it, nor the autoscaler's monitor, nor forwarded logs.
_SKIPPED_NODE_METHODS = ("start_api_server", "start_monitor", "start_log_monitor")
_CONNECT_TIMEOUT_SECONDS = 5


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Connect to Ray for the block. If this process is connected already, use that and leave it running."""
    if ray.is_initialized():
        yield
        return
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        if address in (None, "local"):
            _start_embedded()
            runtime_env.embedded = True
        else:
            _join(str(address))
        if sigterm_handler and threading.current_thread() is threading.main_thread():
            # Ray has installed a handler that prints a stack and exits with 15.
            signal.signal(signal.SIGTERM, sigterm_handler)
        yield
    finally:
        runtime_env.embedded = False
        ray.shutdown(wait_for_processes=True)


@contextmanager
def staying_local() -> Iterator[None]:
    """Ray nodes that start in this block listen on loopback and contact nothing."""
    with ExitStack() as stack:
        stack.enter_context(_override_environment(_EMBEDDED_ENVIRONMENT))
        # Ray read RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER into this constant when it was imported.
        stack.enter_context(_override_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False))
        for name in _SKIPPED_NODE_METHODS:
            stack.enter_context(_override_attribute(Node, name, _do_nothing))
        yield


@contextmanager
def _override_environment(variables: dict[str, str]) -> Iterator[None]:
    """Set these variables for the block. Afterwards undo every change, also those that Ray made."""
    original = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)


@contextmanager
def _override_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)  # raises if a new Ray has renamed it, so the override never lapses unseen
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _do_nothing(*args: object, **kwargs: object) -> None:
    pass


@contextmanager
def _deferring_ctrl_c() -> Iterator[None]:
    """A Ray that is interrupted while it starts leaves processes behind, and crashes this one as it exits."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    previous_handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if received:
            signal.raise_signal(signal.SIGINT)


def _start_embedded() -> None:
    with _deferring_ctrl_c(), staying_local():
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
            socket.create_connection((parts.hostname, parts.port), timeout=_CONNECT_TIMEOUT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        message = f"Cannot join a Ray cluster at --address {address}: {error}"
        if not isinstance(error, ray.exceptions.AuthenticationError):  # that one says how to get the token
            message += ". Give the address that `ray start` printed."
        raise InputError(message) from None
