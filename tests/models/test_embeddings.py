"""A sentence-transformers model is pooled as its folder says."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from replicas import SIZES, save, small_tokenizer
from transformers import BertConfig, BertModel

from stagewise.models.local.engines.embedder import Embedder
from stagewise.storage import checkpoints

pytestmark = pytest.mark.model

TEXTS = ["A short one.", "And one that has a good many more words in it."]
POOLINGS = [
    ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, lambda states: states.mean(0)),
    ({"pooling_mode_cls_token": True}, lambda states: states[0]),
    ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
    ({"pooling_mode_max_tokens": True}, lambda states: states.max(0)),
    ({"pooling_mode": "cls"}, lambda states: states[0]),
    ({"pooling_mode": "weightedmean"}, lambda states: np.average(states, 0, range(1, len(states) + 1))),
]


def save_pooling(config):
    Path("model/1_Pooling").mkdir(exist_ok=True)
    Path("model/1_Pooling/config.json").write_text(json.dumps(config))


def test_each_pooling_is_followed_and_has_an_identity_of_its_own():
    model = save(BertModel, BertConfig(**SIZES), "model")
    tokenizer = small_tokenizer()
    identities = set()
    with torch.no_grad():
        states = [
            model(torch.tensor([tokenizer.encode(text)])).last_hidden_state[0].numpy() for text in TEXTS
        ]
    for config, pool in POOLINGS:
        save_pooling(config)
        identities.add(checkpoints.find("model").identity)
        embedder = Embedder("model", "float32", "cpu", 64)
        futures = [embedder.submit(text) for text in TEXTS]
        for future, text_states in zip(futures, states, strict=True):
            vector = np.frombuffer(future.result(60).vector, np.float32)
            assert vector == pytest.approx(pool(text_states), abs=1e-4)
        embedder.close()
    assert len(identities) == len(POOLINGS)


def test_the_pooling_comes_along_from_an_object_store(monkeypatch, tmp_path):
    save(BertModel, BertConfig(**SIZES), "model")
    save_pooling({"pooling_mode": "cls"})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = Path(checkpoints.fetch(checkpoints.find(f"file://{tmp_path}/model"), weights=True))
    assert folder.is_relative_to(tmp_path / "cache")
    assert json.loads((folder / "1_Pooling/config.json").read_text()) == {"pooling_mode": "cls"}
