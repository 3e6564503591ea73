"""Reading the answer in a reply."""

import json
from fractions import Fraction

import pytest

import stagewise
from stagewise.evaluators.scorers.answer_extraction import chosen, final_number, words

LETTERS = {
    "A": [
        "A",
        "a.",
        "(A)",
        "A. Paris",
        "A is correct.",
        "paris",
        "It has to be Paris, I think.",
        "Ａ",
        "答案：A。",
    ],
    "B": [
        "The answer is B, not A.",
        "A good guess would be B.",
        "I think B",
        "A is wrong, so B.",
        "故选B",
        "$\\boxed{\\text{B}}$",
        "Answer: A\nWait, no. The final answer is (B).",
        "B. Rome\n\nOption A is in France.",
        "不选A，应该选B",
        "A. Paris: no\nB. Rome: yes\nThe correct option is B",
        "答案不是A，而是B",
        '{"answer": "B"}',
    ],
    "C": [
        "A不符合题意，只有选项C是对的",
        "正确答案是C",
        "A、B、D错误，C正确",
        "选项A不正确，选项C正确。",
        "**C**",
    ],
    "D": ["Answer: **D**", "**Answer:** D", "answer: d", "The answer is a tricky one: D.", "答案为【D】"],
    None: [
        "",
        "I do not know.",
        "A or B",
        "The answer is A or B.",
        "E",
        "A. Paris\nB. Rome\nC. Oslo",
        "BAD",
        "A dog",
    ],
}


@pytest.mark.parametrize(
    ("reply", "letter"), [(reply, letter) for letter, replies in LETTERS.items() for reply in replies]
)
def test_the_letter_that_a_reply_settles_on(reply, letter):
    index = chosen(reply, ["Paris", "Rome", "Oslo", "Bern"])
    assert (None if index is None else "ABCD"[index]) == letter


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("711", 711),
        ("$1,200", 1200),
        ("It costs $1,200.50.", "1200.5"),
        ("3, 4, 5", 5),
        ("so -7.", -7),
        ("10-11", 11),
        ("#### 18\nThat took 3 steps", 18),
        ("\\boxed{1{,}000} in 2 ways", 1000),
        ("3/4", "3/4"),
        ("答案是１２个", 12),
        ("结果是-3", -3),
        ("共有3，200个", 200),
        ("The answer is 2 + 3 = 5", 5),
        (".5", "1/2"),
        ("The answer is **42**, after 6 tries", 42),
        ("none", None),
        ("1/0", None),
        ("9" * 5000, None),
    ],
)
def test_the_final_number(reply, number):
    assert final_number(reply) == (None if number is None else Fraction(number))


def test_exact_match_ignores_form_and_keeps_meaning():
    for first, second in [
        ("The U.S.A.", "usa"),
        ("1,200", "1200"),
        ("北京。", "北 京"),
        ("Ｈ２Ｏ", "h2o"),
        ("A", "a"),
    ]:
        assert words(first) == words(second) != []
    for first, second in [("1.5", "15"), ("-5", "5"), ("C++", "C#"), ("A", "the"), ("का", "की"), ("<", ">")]:
        assert words(first) != words(second)


def graded(reference, reply):
    """Return the result, and the item's line."""
    result = stagewise.score([{"answer": reference, "reply": reply}], quiet=True)
    return result, json.loads(result.to_arrow()["fields"][0].as_py())


def test_the_answer_follows_the_reasoning():
    _, line = graded("42", "<think>a\n\nb</think>42")
    assert (line["prediction"], line["correct"], line["rouge_l"], line["truncated"]) == ("42", True, 1, False)


def test_reasoning_that_never_ends_is_truncated_and_no_answer():
    result, line = graded("42", "<think>it is 42")
    assert (line["prediction"], line["correct"], line["truncated"]) == (None, False, True)
    assert "1 of 1 replies gave no answer, and count as wrong." in result.notes


def test_numbers_match_as_numbers():
    assert graded("11", "711")[0].metrics["number_match"].value == 0
    assert graded("So 600 * 2.\n#### 1,200", "She has $1200.00")[0].metrics["number_match"].value == 1
