import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from stagewise.storage import cache, mirror


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """A cache on a disk that has room for 100 bytes of weights."""
    models = tmp_path / "cache" / "stagewise" / "models"

    def usage(path):
        used = sum(file.stat().st_size for file in models.glob("*/weights"))
        return SimpleNamespace(free=cache._SPARE_BYTES + 100 - used)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(shutil, "disk_usage", usage)
    return models


def make(name, size):
    return cache.model_folder(name, lambda: size, lambda folder: (folder / "weights").write_text("w" * size))


def kept(models):
    return sorted(file.parent.name for file in models.glob("*/weights"))


def test_a_folder_is_written_once_however_many_ask():
    writes = []
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: cache.model_folder("a", lambda: 1, writes.append), range(8)))
    assert len(writes) == 1 and folders == set(writes)


def test_a_write_that_fails_is_done_again():
    with pytest.raises(ZeroDivisionError):
        cache.model_folder("a", lambda: 1, lambda folder: 1 / 0)
    assert (make("a", 3) / "weights").read_text() == "www"


def test_the_folder_used_longest_ago_is_evicted_and_can_be_made_again(models):
    for name in "abac":
        make(name, 40)
    assert kept(models) == ["a", "c"]
    assert (make("b", 40) / "weights").exists()


def test_eviction_spares_a_download_that_is_under_way_and_leaves_room_for_it(models, tmp_path, monkeypatch):
    begun, may_end = threading.Event(), threading.Event()
    copy = mirror._copy

    def slow_copy(*arguments):
        begun.set()
        may_end.wait(30)
        copy(*arguments)

    make("old", 30)
    (tmp_path / "weights").write_text("w" * 40)
    monkeypatch.setattr(mirror, "_copy", slow_copy)
    with ThreadPoolExecutor() as pool:
        download = pool.submit(mirror.fetch, "slow", {"weights": (tmp_path / "weights").as_uri()})
        assert begun.wait(30)
        make("fits", 40)
        assert kept(models) == ["fits"]
        make("too large", 200)
        assert (models / "slow").is_dir()
        may_end.set()
        assert download.result() == str(models / "slow")
    assert kept(models) == ["slow", "too large"]


def test_the_mirror_keeps_subfolders_and_fetches_each_file_once(tmp_path, models):
    for name in "pooling", "weights":
        (tmp_path / name).write_text(name)
    files = {"1_Pooling/config.json": (tmp_path / "pooling").as_uri()}
    mirror.fetch("a", files)
    (tmp_path / "pooling").write_text("changed")
    mirror.fetch("a", files | {"weights": (tmp_path / "weights").as_uri()})
    assert (models / "a/1_Pooling/config.json").read_text() == "pooling"
    assert (models / "a/weights").read_text() == "weights"
