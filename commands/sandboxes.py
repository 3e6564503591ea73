"""Where `code` and `execute` run their tests."""

from ..evaluators.scorers.unit_tests import UnitTests
from ..runner.session import Session
from ..sandbox.pool import local_sandbox
from ..schemas.grading import Sandbox
from ..schemas.options import SandboxOptions


def unit_tests(options: SandboxOptions, session: Session) -> UnitTests:
    """Return the scorer. It uses Ray only if a cluster was named, or Ray runs anyway for the model."""

    def open_sandbox() -> Sandbox:
        if session.options.address is not None or session.cluster.is_connected:
            return session.cluster.sandboxes(options)
        return session.enter_context(local_sandbox(options.limits, options.workers))

    return UnitTests(options.limits, open_sandbox, lambda: session.folder)
