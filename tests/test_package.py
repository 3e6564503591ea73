"""The package as users install it."""

import ast
import json
import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from support import FOLDERS, ROOT, cli

import stagewise


def imports(file):
    """Yield how many levels up each import goes, and the first name after that."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.partition(".")[0]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.level, (node.module or "").partition(".")[0]


def test_the_version_is_that_of_the_package():
    assert cli("--version").stdout == f"stagewise {stagewise.__version__}\n"


def test_the_jail_imports_only_itself_and_the_standard_library():
    found = {entry for file in (ROOT / "sandbox" / "jail").glob("*.py") for entry in imports(file)}
    assert all(level == 1 or (level == 0 and name in sys.stdlib_module_names) for level, name in found)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.ray
@pytest.mark.model
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_beside_the_users_own_modules(source, tiny_model, tmp_path):
    sources = tmp_path / "sources"
    for name in (*FOLDERS, "api"):
        shutil.copytree(ROOT / name, sources / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, sources)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", sources)
        [target] = Path("dist").iterdir()
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m sources"):
            run("git", *step.split(), cwd=sources)
        target = f"git+{sources.as_uri()}"
    venv.create("env", symlinks=True)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "env/bin/python",
        "install",
        "--no-deps",
        "--ignore-installed",
        target,
    )
    shutil.rmtree(sources)
    # The dependencies are borrowed. A folder named here has its own .pth files, the checkout's too, ignored.
    [packages] = Path("env").glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    for name in (*FOLDERS, "api"):
        Path(f"{name}.py").write_text("raise RuntimeError('the user\\'s own module was imported')")
    assert str(tmp_path) in run(
        "env/bin/python", "-c", "import stagewise.cluster as found; print(found.__file__)"
    )
    for start in (["env/bin/stagewise"], ["env/bin/python", "-m", "stagewise"]):
        options = ("--limit", 1, "-n", 2, "--max-new-tokens", 2, "--seed", len(start), "--json")
        printed = run(*start, "code", tiny_model, *options, env=os.environ | {"PYTHONPATH": ""})
        assert json.loads(printed)["metrics"]["pass@1"]["value"] == 0
