import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings
from support import DATA, SMALL

from stagewise.cluster.connection import Cluster
from stagewise.storage import checkpoints

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")


MARKS_BY_FIXTURE = {"one_ray": "ray", "small_model": "model", "engine": "model"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that uses one of these fixtures, also through another, needs no mark of its own."""
    for item in items:
        for fixture in MARKS_BY_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKS_BY_FIXTURE[fixture])


def pytest_sessionfinish(session):
    """CI has everything that a test can need, so there a skip is a failure."""
    if hasattr(session.config, "workerinput"):  # the process that leads the workers sees all results
        return
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("STAGEWISE_TEST_NO_SKIPS"):
        print(f"\n{len(skipped)} tests were skipped, and STAGEWISE_TEST_NO_SKIPS is set")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_ray_unless_marked(request, monkeypatch):
    if not {mark.name for mark in request.node.iter_markers()} & {"ray", "model", "vllm", "launcher"}:
        monkeypatch.setattr(Cluster, "resources", lambda *_, **__: pytest.fail("mark this test with `ray`"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the public test data is not at {DATA}; set STAGEWISE_TEST_DATA")
    return DATA


@pytest.fixture(scope="session")
def shared(data):
    return data.parent


@pytest.fixture
def server():
    """The address of a loopback server of the test's own folder."""
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{web.server_port}"
        web.shutdown()


@pytest.fixture(scope="module", params=["transformers", pytest.param("vllm", marks=pytest.mark.vllm)])
def engine(request):
    if not find_spec(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.fixture(scope="session")
def small_model():
    return Path(checkpoints.fetch(checkpoints.find(SMALL), weights=True))


@pytest.fixture(scope="session")
def save_tiny_model(small_model):
    """Saves a two-layer Llama with seeded random weights and a real tokenizer."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    def save(folder, seed=0, window=512):
        torch.manual_seed(seed)
        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 1}
        config = LlamaConfig(vocab_size=49152, max_position_embeddings=window, eos_token_id=0, **sizes)
        LlamaForCausalLM(config).save_pretrained(folder)
        AutoTokenizer.from_pretrained(small_model).save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def tiny_model(save_tiny_model, tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def one_ray():
    """A Ray that a module's commands share, as they do in a program that has called `ray.init`."""
    from stagewise.cluster.startup import connected

    with connected(None):
        yield


@pytest.fixture
def save_adapter(tiny_model):
    """Saves a LoRA adapter of the tiny model with seeded random weights, and returns the adapted model."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    def save(folder, seed):
        torch.manual_seed(seed)
        config = LoraConfig(r=4, lora_alpha=16, target_modules="all-linear", init_lora_weights=False)
        model = get_peft_model(AutoModelForCausalLM.from_pretrained(tiny_model), config)
        model.save_pretrained(folder)
        return model

    return save
