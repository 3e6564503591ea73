"""Text to tokens and back: BOS, chat templates, special tokens, and where a sample is cut."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CHAT
from transformers import AutoTokenizer, LlamaTokenizer

from stagewise import InputError
from stagewise.evaluators.tasks.code.benchmark import read_benchmark
from stagewise.evaluators.tasks.code.prompts import prompt_for
from stagewise.models.local.tokenizer import Tokenizer
from stagewise.schemas.generation import Prompt
from stagewise.storage import checkpoints

pytestmark = pytest.mark.model

FUNCTION = Prompt("f", "def f(x):\n", stop_at_dedent=True)
HUMANEVAL = read_benchmark("humaneval", "utf-8").problems
TEMPLATE = "{{ bos_token }}{% for turn in messages %}{{ turn.content }}{{ eos_token }}{% endfor %}"


@pytest.fixture(scope="module")
def base(small_model):
    return Tokenizer(str(small_model), None), AutoTokenizer.from_pretrained(small_model)


@pytest.fixture
def sentencepiece():
    pieces = ["<unk>", "<s>", "</s>", "▁", "▁▁", "\n", *"defx():"]
    inner = LlamaTokenizer(
        {piece: index for index, piece in enumerate(pieces)}, [("▁", "▁")], add_bos_token=True
    )
    inner.chat_template = TEMPLATE
    inner.save_pretrained("tokenizer")
    return Tokenizer("tokenizer", None), inner


@pytest.mark.parametrize(
    "body",
    [
        "\n    return x\n",
        "\n    return x\n\n\n",
        '\n    return """\ndef g():\n"""\n',
        "\n    return [\n1,\n]\n",
        "\n    return 1 + \\\n2\n",
        "\n    return '(' # it's [\n",
    ],
)
@pytest.mark.parametrize("after", ["def g():", "x = 1", "print(f(1))", "```", "结果"])
def test_a_sample_ends_with_its_function(base, body, after):
    ours, inner = base
    assert ours.answer(FUNCTION, inner.encode(body + after)) == (body[1:], True)
    assert ours.has_ended(FUNCTION, inner.encode(body + after))
    assert not ours.has_ended(FUNCTION, inner.encode(body))


@given(st.text(st.sampled_from(" \tx=中文🙂'"), max_size=30))
def test_text_survives_tokens(base, text):
    ours, inner = base
    assert ours.answer(Prompt("p", "x = "), inner.encode(text)) == (text, False)


def test_a_base_model_is_not_shown_the_last_newline(base):
    ours, inner = base
    assert inner.decode(list(ours.encode(FUNCTION))) == "def f(x):"


@pytest.mark.parametrize("special", ["<|endoftext|>", "<|im_end|>", "<file_sep>"])
def test_special_tokens_never_reach_the_program(base, special):
    ours, inner = base
    assert ours.answer(FUNCTION, inner.encode(f"\n    return x{special}\n    more")) == ("    return x", True)


def test_the_first_indentation_survives_sentencepiece(sentencepiece):
    ours, inner = sentencepiece
    tokens = inner.convert_tokens_to_ids(["▁▁", "▁▁", "x"])
    assert inner.decode(tokens) != "    x"
    assert ours.answer(FUNCTION, tokens) == ("    x", False)


@pytest.mark.parametrize("prompt", [FUNCTION, Prompt("chat", turns=("def",))])
def test_a_prompt_has_one_bos(sentencepiece, prompt):
    ours, inner = sentencepiece
    tokens = ours.encode(prompt)
    assert (tokens[0], tokens.count(inner.bos_token_id)) == (inner.bos_token_id, 1)


def test_a_chat_model_is_known_by_the_token_that_ends_its_turn(base, small_model):
    folder = checkpoints.fetch(checkpoints.find(CHAT), weights=False)
    assert Tokenizer(folder, None).is_chat and not base[0].is_chat
    shutil.copytree(small_model, "base", ignore=shutil.ignore_patterns("*.safetensors"))
    with open("base/chat_template.jinja", "w") as file:
        file.write(AutoTokenizer.from_pretrained(folder).chat_template)
    assert not Tokenizer("base", None).is_chat


def test_a_chat_reply_is_not_cut_where_a_function_would_be():
    folder = checkpoints.fetch(checkpoints.find(CHAT), weights=False)
    reply = "Sure.\n```python\nimport re\ndef f():\n    pass\nprint(f())\n```\nDone."
    tokens = AutoTokenizer.from_pretrained(folder).encode(reply + "<|im_end|>")
    assert Tokenizer(folder, None).answer(prompt_for(HUMANEVAL[0], [], chat=True), tokens) == (reply, True)


def test_chat_without_a_template_is_an_error(base):
    with pytest.raises(InputError, match="chat template"):
        base[0].encode(Prompt("chat", turns=("Hello",)))
