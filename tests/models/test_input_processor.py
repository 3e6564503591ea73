"""The tokens that a question or a document becomes. Both engines get these same ids."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CHAT
from tokenizers.processors import TemplateProcessing
from transformers import AutoConfig, AutoTokenizer

from stagewise import InputError
from stagewise.models.local.input_processor import InputProcessor
from stagewise.models.local.tokenizer import Tokenizer
from stagewise.schemas.generation import Prompt
from stagewise.schemas.requests import PerplexityRequest, Question, Windows
from stagewise.storage import checkpoints

pytestmark = pytest.mark.model

TEXTS = st.lists(
    st.sampled_from(["a", "the", " wor", "ld", " ", "\n", "  ", ".", "北京", "是", "12", "'s"]), max_size=70
)


@pytest.fixture(scope="module")
def gpt2():
    return InputProcessor(checkpoints.find("gpt2"))


@pytest.fixture
def small(gpt2, monkeypatch):
    monkeypatch.setattr(gpt2, "window", 40)
    return gpt2


def test_a_token_that_spans_the_join_is_seen_whole_and_scored(gpt2):
    first, second = gpt2.fit(Question("join", "hello wor", ("ld", " k"))).spans
    assert first[:2] == (gpt2.tokenizer.encode(Prompt("whole", "hello world")), 1)
    assert second.start == 1  # so that both are chances of a text after the same tokens


@given(TEXTS.map("".join), TEXTS.map("".join).filter(bool))
def test_a_span_is_the_whole_texts_own_tokens(gpt2, context, continuation):
    [span] = gpt2.fit(Question("any", context, (continuation,), bos=True)).spans
    assert list(span.tokens) == gpt2.tokenizer.document(context + continuation, bos=True)[0]
    assert 0 < span.start < len(span.tokens)
    assert context.startswith(gpt2.tokenizer.decode(span.tokens[1 : span.start]).rstrip("\ufffd"))


def test_there_is_exactly_one_bos_or_none(gpt2):
    inner = AutoTokenizer.from_pretrained(CHAT)
    inner.chat_template = "{{ bos_token }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
    inner.backend_tokenizer.post_processor = TemplateProcessing(
        "<|im_start|> $A", special_tokens=[("<|im_start|>", 1)]
    )
    inner.save_pretrained("adding")
    adding = Tokenizer("adding", None)
    for prompt in (
        Prompt("", "Hi"),
        Prompt("", "<|im_start|>Hi"),
        Prompt("", turns=("Hi",)),
        Prompt("", "Hi", bos=True),
    ):
        for tokens in (adding.encode(prompt), adding.spans(prompt, [" you"])[0].tokens):
            assert (tokens[0], tokens.count(1)) == (1, 1)
    assert 1 not in adding.encode(Prompt("", "Hi", bos=False))
    assert adding.document("<|im_start|>Hi", True)[0] == adding.document("Hi", True)[0]
    assert 50256 not in gpt2.fit(Question("", "Hi", (" you",))).spans[0].tokens
    assert gpt2.fit(Question("", "", ("Hi",))).spans[0].tokens[0] == 50256


def test_a_model_without_bos_starts_a_document_with_its_end_token():
    AutoTokenizer.from_pretrained(CHAT, bos_token=None, pad_token=None).save_pretrained("none")
    with open("none/tokenizer_config.json") as file:
        assert json.load(file).get("bos_token") is None
    tokenizer = Tokenizer("none", AutoConfig.from_pretrained(CHAT))
    assert tokenizer.document("Hi", True)[0] == [2, *tokenizer.document("Hi", False)[0]]


@given(st.integers(0, 90), st.integers(1, 20), st.integers(1, 20), st.integers(1, 5), st.booleans())
def test_windows_score_every_token_once(gpt2, length, size, stride, parts, bos):
    text, windows = "".join(f" {number}" for number in range(length)), Windows(size, min(size, stride), bos)
    spans = [
        span for part in range(parts) for span in gpt2.spans(PerplexityRequest(text, windows, part, parts))[0]
    ]
    tokens = gpt2.tokenizer.document(text, bos)[0]
    assert [token for span in spans for token in span.tokens[span.start :]] == tokens[1:]
    assert all(span.start > 0 and len(span.tokens) == min(size + 1, len(tokens)) for span in spans)


def test_a_long_prompt_loses_whole_shots_then_its_passage_and_never_its_question(small):
    shots = tuple(
        (f"Question {word} is here?", " yes") for word in ("one", "two", "six", "ten", "red", "big")
    )
    question = Question("long", "Last question?", (" yes",), "Header\n", shots)
    fitted = small.fit(question)
    assert (fitted.dropped_shots, fitted.lost_bytes) == (2, 0)
    assert fitted.prompt.text == replace(question, shots=shots[:4]).prompt().text
    fitted = small.fit(replace(question, passage="word " * 50 + "end\n"))
    assert fitted.dropped_shots == 6 and fitted.lost_bytes > 0 and fitted.length <= 40
    assert fitted.prompt.text.startswith("Header\n") and fitted.prompt.text.endswith(
        "word end\nLast question?"
    )
    assert small.fit(replace(question, continuations=(), max_new_tokens=15)).length <= 25
    with pytest.raises(InputError, match=r"prompt of long has .* window of 40"):
        small.length(replace(question, text="word " * 50))


@pytest.mark.parametrize(
    ("reply", "kept", "ended"),
    [
        ("<think>a\n\nb</think>42\n\nmore", "<think>a\n\nb</think>42\n", True),
        ("<think>a</think>\n\n42", "<think>a</think>\n\n42", False),
        ("<think>a\n\nb", "<think>a\n\nb", False),
        ("\n\n42\n\nmore", "\n\n42\n", True),
    ],
)
def test_a_stop_string_counts_only_in_the_answer(gpt2, reply, kept, ended):
    prompt = Question("any", "Answer:", stop=("\n\n",)).prompt()
    tokens = gpt2.tokenizer.document(reply, bos=False)[0]
    assert gpt2.tokenizer.answer(prompt, tokens) == (kept, ended)
    assert gpt2.tokenizer.has_ended(prompt, tokens) == ended
