"""Runs tests that are already loaded through pytest, in a jail that has that package."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from types import ModuleType
from typing import Any

from . import checks
from .programs import TESTS_FILE
from .protocol import UNUSABLE, Failure

# Plugins that only report, or need what a jail lacks. Each would add to every sample's time.
_UNUSED_PLUGINS = """terminal debugging pastebin junitxml doctest cacheprovider setuponly setupplan stepwise
faulthandler threadexception unraisableexception"""
_OPTIONS = [
    *(f"-pno:{name}" for name in _UNUSED_PLUGINS.split()),
    *("--disable-plugin-autoload", "--noconftest", "--assert=plain", "--capture=no", "--maxfail=1"),
    *("--config-file", os.devnull, "--rootdir", ".", "--override-ini", "python_classes=*"),
    "-Werror::pytest.PytestCollectionWarning",  # it says that a test is left out
]


def run(module: ModuleType, candidate: Callable[[], object]) -> None:
    pytest = sys.modules["pytest"]
    vars(module).setdefault("candidate", pytest.fixture(lambda: candidate(), name="candidate"))
    plugin = _Plugin(module)
    status = pytest.main(list(_OPTIONS), [plugin])
    if plugin.errors:
        raise plugin.errors[0]
    if plugin.unfinished is None:
        raise Failure("runtime error", f"{UNUSABLE}pytest ended with {status!r} before it collected them")
    if plugin.unfinished:
        raise Failure("early exit", "stopped pytest before the tests ended")


class _Plugin:
    """Collects the loaded module and records failures. Its hooks run before pytest's built-in ones."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self.errors: list[BaseException] = []
        self.unfinished: int | None = None  # tests, once they are collected
        self._raised: BaseException | None = None  # by the step that is being reported

    def pytest_configure(self, config: Any) -> None:
        vars(config.option).update(tbstyle="no", trace=False, usepdb=False)  # options of unused plugins

    def pytest_collection(self, session: Any) -> bool:
        collector = sys.modules["pytest"].Module.from_parent(session, path=session.path / TESTS_FILE)
        collector._getobj = lambda: self._module  # setting `obj` would leave out its `pytestmark`
        items = list(session.genitems(collector))
        for item in items:
            known_fixtures = {"request", *item._fixtureinfo.name2fixturedefs}
            for name in sorted(set(item.fixturenames) - known_fixtures):
                self._refuse(f"{item.name} takes `{name}`, which is no fixture. Define it or give a default.")
        session.items = [] if self.errors else items
        session.testscollected = self.unfinished = len(items)
        return True

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._refuse(f"pytest cannot collect them: {' '.join(report.longreprtext.split())[-130:]}")

    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        fixturedef.func = _synchronous(fixturedef.func)

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        is_tmp_path = fixturedef.argname == "tmp_path" and fixturedef.func.__module__ == "_pytest.tmpdir"
        if is_tmp_path and fixturedef.cached_result and (folder := fixturedef.cached_result[0]):
            _remove_test_folder(folder)

    def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool:
        fixtures = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        checks.call(pyfuncitem.obj, **fixtures)
        return True

    def pytest_runtest_makereport(self, call: Any) -> None:
        self._raised = call.excinfo and call.excinfo.value

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.errors.append(self._raised or Failure("wrong answer", report.longreprtext))

    def pytest_runtest_logfinish(self) -> None:
        self.unfinished = (self.unfinished or 0) - 1

    def _refuse(self, cause: str) -> None:
        self.errors.append(Failure("runtime error", UNUSABLE + cause))


def _remove_test_folder(folder: Any) -> None:
    """pytest keeps every test's folder and a link to it, which would soon fill the scratch folder."""
    import shutil

    with suppress(OSError):
        if not folder.cwd().is_relative_to(folder):
            shutil.rmtree(folder)
        for link in folder.parent.glob("*current"):
            link.unlink()


def _synchronous(fixture: Callable[..., Any]) -> Callable[..., Any]:
    import inspect

    def returning(*arguments: Any, **fixtures: Any) -> Any:
        return checks.wait_for(fixture(*arguments, **fixtures))

    def yielding(*arguments: Any, **fixtures: Any) -> Iterator[Any]:
        steps = fixture(*arguments, **fixtures)
        yield checks.wait_for(anext(steps))
        checks.wait_for(anext(steps, None))

    if inspect.iscoroutinefunction(fixture):
        return wraps(fixture)(returning)
    return wraps(fixture)(yielding) if inspect.isasyncgenfunction(fixture) else fixture
