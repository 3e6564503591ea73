"""Reading the items of `bench` and `cloze`."""

import pytest

import stagewise
from stagewise.evaluators.tasks.cloze import items as cloze
from stagewise.evaluators.tasks.questions.layouts import read_items
from stagewise.schemas.rows import Row

CITIES = ["Paris", "Rome", "Oslo"]


def items(*values):
    return read_items(Row(f"row {number}", value) for number, value in enumerate(values, 1))


@pytest.mark.parametrize(
    "row",
    [
        ("Where?", *CITIES, "B"),
        {"": "0", "Question": "Where?", "A": "Paris", "B": "Rome", "C": "Oslo", "D": "", "Answer": "b"},
        {"题目": "Where?", "选项A": "Paris", "选项B": "Rome", "选项C": "Oslo", "答案": "Ｂ"},
        {"question": "Where?", "Option 1": "Paris", "Option 2": "Rome", "Option 3": "Oslo", "answer": "2"},
        {"question": "Where?", "choices": CITIES, "answer": 1},
        {"question": "Where?", "choices": CITIES, "answer": "rome"},
        {"question": "Where?", "options": ["A. Paris", "B. Rome", "C. Oslo"], "answer": "B. Rome"},
        {"question": "Where?", "choices": "['Paris' 'Rome'\n 'Oslo']", "answer": "(B)"},
        {"question": "Where?", "choices": {"text": CITIES, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"question": "Where?", "options": dict(zip("ABC", CITIES, strict=True)), "correct answer": "B"},
    ],
)
def test_layouts_of_one_item(row):
    [item] = items(row)
    assert (item.question, item.choices, item.right) == ("Where?", tuple(CITIES), 1)


@pytest.mark.parametrize(
    ("choices", "answers", "rights"),
    [
        (CITIES, ["0", "2"], [0, 2]),
        (CITIES, [1, 3], [0, 2]),
        (["3", "1", "2"], ["1", "2"], [1, 2]),
        (["3", "1", "2"], [0, 2], [0, 2]),
        ([3, 1, 2], [1, 2], [1, 2]),
        (["10", "20", "30"], [20, 30], [1, 2]),
        (["B", "A", "C"], ["A"], [0]),
    ],
)
def test_the_whole_file_shows_what_a_number_means(choices, answers, rights):
    found = items(*({"question": "Which?", "choices": choices, "answer": answer} for answer in answers))
    assert [item.right for item in found] == rights


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "Where?", "choices": CITIES, "answer": "1"}, "counts from 0 or from 1"),
        ({"question": "Where?", "choices": CITIES, "answer": "AB"}, "is not one of A, B, C"),
        ({"question": "Where?", "A": "Paris", "B": "", "C": "Oslo", "answer": "A"}, "none of them empty"),
        ({"question": "Where?", "A": "Paris", "C": "Oslo", "answer": "A"}, "column of choices is missing"),
        ({"question": "Where?", "answer": ""}, "needs an `answer`"),
        ({"frage": "Wo?", "answer": "Rom"}, "needs a `question`"),
        (("Frage", "Antwort"), "needs a header"),
    ],
)
def test_a_bad_item_is_named_with_the_cause(row, message):
    with pytest.raises(stagewise.InputError, match=f"row 1: .*{message}"):
        items(row)


@pytest.mark.parametrize(
    ("row", "before", "continuations"),
    [
        ({"text": "She opened the door."}, "She opened the ", ("door",)),
        ({"text": "床前明月光。"}, "床前明月", ("光",)),
        ({"text": "我喜欢Python"}, "我喜欢", ("Python",)),
        ({"text": "中国的首都是北京。", "answer": "北京"}, "中国的首都是", ("北京",)),
        ({"text": "The capital of France is", "answer": "Paris"}, "The capital of France is ", ("Paris",)),
        ({"text": "A ____ barks.", "answer": ["dog", "seal"]}, "A ", ("dog", "seal")),
        ({"text": "f(__x__) is [MASK].", "answer": "A", "options": ["1", "y"]}, "f(__x__) is ", ("1.", "y.")),
        (
            {"text": "（ ）是首都。", "answer": "北京", "candidates": "北京|上海"},
            "",
            ("北京是首都。", "上海是首都。"),
        ),
        (
            {"sentence": "It is _ now.", "option1": "hot", "option2": "cold", "answer": "2"},
            "It is ",
            ("hot now.", "cold now."),
        ),
    ],
)
def test_what_a_cloze_item_asks(row, before, continuations):
    [item] = cloze.read_items([Row("row", row)], None)
    assert (item.question.prompt().text, item.question.continuations) == (before, continuations)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "____ and ____", "answer": "x"}, "2 blanks"),
        ({"text": "A [MASK] barks."}, "the `answer`"),
        ({"text": "A ____ barks."}, "the `answer`"),
        ({"text": "Word"}, "no words before"),
    ],
)
def test_a_bad_cloze_item_is_named_with_the_cause(row, message):
    with pytest.raises(stagewise.InputError, match=message):
        cloze.read_items([Row("row", row)], None)
