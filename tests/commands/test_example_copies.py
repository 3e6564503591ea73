"""`prune --by duplicates` on training examples, which share much without being copies."""

import gzip
import json
import random
from itertools import cycle

import pytest
from support import read_lines, write_lines

import stagewise
from stagewise import InputError
from stagewise.schemas.conversations import read_turns
from stagewise.schemas.rows import Row


def prose(seed, words):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(words)) + "."


LONG, OTHER = prose(0, 400), prose(1, 400)


def chat(*contents, system=None):
    turns = [{"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), contents)]
    if system:
        turns.insert(0, {"role": "system", "content": system})
    return {"messages": turns}


def originals(rows, **options):
    result = stagewise.prune(write_lines("a.jsonl", rows), by="duplicates", quiet=True, **options)
    return result.to_arrow()["duplicate_of_row"].to_pylist()


@pytest.mark.parametrize(
    ("name", "dropped"),
    [
        ("sft/v1_sft_demo.jsonl", {}),
        ("faults/sft_system.jsonl", {}),
        ("faults/sft_sort.jsonl", {}),
        ("sft/alpaca_en_demo.json.gz", {"exact copy": 14}),
        ("sft/dpo_zh_demo.json.gz", {"exact copy": 11}),
        ("sft/glaive_toolcall_zh_demo.json.gz", {"exact copy": 43}),
    ],
)
def test_published_sets_lose_only_their_copies(shared, name, dropped):
    assert stagewise.prune(shared / name, by="duplicates").details["dropped"] == dropped


LAYOUTS = {
    "alpaca": lambda context, question, reply: {"instruction": question, "input": context, "output": reply},
    "system": lambda context, question, reply: chat(question, reply, system=context),
    "one line": lambda context, question, reply: chat(context + question, "是"),
    "between": lambda context, question, reply: chat(f"{context}\n{question}\n{context[::-1]}", "是"),
    "history": lambda context, question, reply: chat(context, context[::-1], question, reply),
    "passage": lambda context, question, reply: {"text": context, "question": question, "answer": reply},
    "unanswered": lambda context, question, reply: {"text": context, "question": question},
    "other field": lambda context, question, reply: {
        "instruction": context,
        "claim": "请判断正误：" + question,
        "output": "是",
    },
    "pair": lambda context, question, reply: {
        "prompt": context + question,
        "chosen": reply,
        "rejected": context,
    },
    "chatml": lambda context, question, reply: {
        "text": f"<|im_start|>system\n{context}<|im_start|>user\n{question}<|im_start|>assistant\n{reply}"
    },
    "deepseek": lambda context, question, reply: {
        "text": f"{context}<｜User｜>{question}<｜Assistant｜>{reply}"
    },
    "command": lambda context, question, reply: {
        "text": f"{context}<|USER_TOKEN|>{question}<|CHATBOT_TOKEN|>{reply}"
    },
    "harmony": lambda context, question, reply: {
        "text": f"{context}<|start|>user{question}<|start|>assistant{reply}"
    },
    "text pair": lambda context, question, reply: {"text": context, "text_pair": question, "label": 0},
    "written": lambda context, question, reply: {"text": f"{context}\n问题：{question}\n答案：{reply}"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_questions_that_share_a_passage_stay_and_their_copies_go(shared, layout):
    articles = json.loads((shared / "benchmarks" / "qa" / "cmrc2018_dev.json").read_text())["data"]
    examples = [
        (paragraph["context"], item["question"], item["answers"][0]["text"])
        for article in articles
        for paragraph in article["paragraphs"]
        for item in paragraph["qas"]
    ]
    copies = [(context, question.replace("？", "?") + " ", reply) for context, question, reply in examples]
    rows = [LAYOUTS[layout](*example) for example in examples + copies]
    assert originals(rows) == [None] * 152 + list(range(152))


@pytest.mark.parametrize(
    ("field", "values"), [("label", (0, 1)), ("summary", ("Good", "Bad")), ("answer", (3, 4))]
)
def test_a_text_with_another_label_or_result_is_another_example(field, values):
    rows = [{"text": LONG, field: values[0]}, {"text": LONG.replace(" ", " not ", 1), field: values[1]}]
    rows.append({"text": LONG.upper(), field: values[0]})
    assert originals(rows) == [None, None, 0]


def test_one_long_system_prompt_hides_neither_distinct_rows_nor_copies(shared):
    rows = read_lines(shared / "sft" / "v1_sft_demo.jsonl")
    dialogues = [[turn["content"][0]["value"] for turn in row["messages"]] for row in rows]
    dialogues += [[f" {text.upper()}" for text in dialogue] for dialogue in dialogues]
    rows = [chat(*dialogue, system=LONG) for dialogue in dialogues]
    assert originals(rows) == [None] * 200 + list(range(200))


def test_one_word_in_the_middle_of_a_template_tells_rows_apart():
    rows = [chat(f"{LONG} The word is w{number}. {OTHER}", "noun") for number in range(50)]
    rows.append(chat(f"{LONG} THE WORD IS  w30! {OTHER}", "Noun."))
    assert originals(rows) == [None] * 50 + [30]


def tool_call(city, number):
    call = {"id": f"call{number}", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
    turns = [{"role": "user", "content": LONG}, {"role": "assistant", "content": None, "tool_calls": [call]}]
    return {"messages": turns, "tools": OTHER}


def image_question(url):
    return chat(
        [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}], "A cat"
    )


def preference_pair(chosen, rejected):
    replies = {"chosen": {"from": "gpt", "value": chosen}, "rejected": {"from": "gpt", "value": rejected}}
    return {"conversations": [{"from": "human", "value": LONG}]} | replies


@pytest.mark.parametrize(
    "pair",
    [
        [chat(LONG, f"{prose(2, 35)} return {name}(xs)") for name in ("max", "min")],
        [chat("Fix it", f"{LONG} if a {sign} b: {OTHER}") for sign in ("<=", "!=")],
        [chat("How many?", f"{LONG} The answer is {number}.") for number in (42, 43)],
        [chat(f"{LONG} He has {number} apples. {OTHER}", "Yes") for number in (5, 6)],
        [chat(f"{LONG} Is a {sign} b? {OTHER}", "Yes") for sign in "<>"],
        [chat("Write it", f"{LONG}\n```\nprint({name}(xs))\n```") for name in ("max", "min")],
        [chat("Write it", f"def f(a, b):\n    # {LONG}\n    return a {word} b") for word in ("and", "or")],
        [chat("Slice it", reply) for reply in ("x[1:]", "x[:1]")],
        [chat("Solve it", reply) for reply in ("(a + b) * c", "a + b * c")],
        [chat("Solve it", reply) for reply in ("-1.5", "1.5")],
        [chat("React", reply) for reply in ("Oh 😀", "Oh 😢")],
        [chat(f"{LONG} Is he {word} than her?", "Yes") for word in ("older", "taller")],
        [chat(question, LONG) for question in ("Who are you?", "What can you do?")],
        [chat("Tell a story", reply, system=LONG) for reply in (prose(2, 60), prose(3, 60))],
        [chat("Hi", LONG), chat("Hi", LONG, "Thanks", "Welcome")],
        [chat("Hi", LONG) | {"label": label} for label in (True, False)],
        [chat("<image>What?", "A cat") | {"images": [name]} for name in ("1.png", "2.png")],
        [image_question("1.png"), image_question("2.png")],
        [tool_call("北京", 1), tool_call("上海", 1)],
        [preference_pair("Yes", "No"), preference_pair("No", "Yes")],
        [preference_pair(OTHER, "No"), preference_pair(OTHER, "Never")],
        [{"chosen": f"\n\nHuman: {LONG}\n\nAssistant: {reply}", "rejected": "No"} for reply in ("Yes", "So")],
        [
            {"question": "Which is true?", "choices": [choice, "No"], "answer": "A"}
            for choice in ("Up", "Down")
        ],
        [{"instruction": "Answer", "question": question, "answer": "Yes"} for question in ("Up?", "Down?")],
        [{"text": "Find the area.", "code": f"return {code}"} for code in ("a * a", "pi * r * r")],
        [{"text": f"{text} Who? He.", "question": "Who?", "answer": "He"} for text in (LONG, OTHER)],
        [{"text": "", "content": text} for text in (LONG, OTHER)],
    ],
)
@pytest.mark.parametrize("threshold", [None, 0.5])
def test_examples_that_differ_where_it_matters_both_stay(pair, threshold):
    assert originals([*pair, pair[1]], threshold=threshold) == [None, None, 1]


@pytest.mark.parametrize(
    "pair",
    [
        [chat("Go", LONG), chat("go!", LONG.replace(LONG[600:620], "") + " Hope this helps!")],
        [
            chat("Go", f"{start} {LONG}\n```\nx{gap}= 1\n```")
            for start, gap in (("Sure!", ""), ("Here:", " "))
        ],
        [chat(LONG, "Yes"), chat(LONG.replace(LONG[900:905], "typo"), "Yes")],
        [chat(prose(2, 12), LONG), chat("Please " + prose(2, 12), LONG)],
        [chat(f"{LONG}\n{OTHER}", "Yes"), chat(f"{LONG} {OTHER}", "Yes")],
        [chat("Go", LONG), chat("Go", LONG, system="You are helpful.")],
        [
            chat("Go", "Gone"),
            {"instruction": "Go", "output": "Gone", "id": 7, "source": "a crawl of the web"},
        ],
        [chat("Go", "Gone"), chat([{"type": "text", "value": "Go"}], ["Gone"])],
        [{"input": "Go", "output": LONG, "text": f"{start} Go {LONG}"} for start in ("A task:", "Do this:")],
        [tool_call("北京", 1), tool_call("北京", 2)],
    ],
)
def test_examples_that_differ_only_in_passing_are_copies(pair):
    assert originals(pair) == [None, 0]


def test_long_answers_with_a_word_changed_are_copies(shared):
    rows = json.loads(gzip.decompress((shared / "sft" / "alpaca_en_demo.json.gz").read_bytes()))
    rows = list({row["instruction"]: row for row in rows if len(row["output"].split()) > 80}.values())
    changed = [row | {"output": row["output"].replace(" the ", " one ", 1)} for row in rows]
    assert originals(rows + changed) == [None] * len(rows) + list(range(len(rows)))


@pytest.mark.parametrize(
    "turn",
    [
        {"role": "user", "message": "Hi"},
        {"role": "user", "content": None},
        {"role": "user", "content": [{"type": "text", "body": "Hi"}]},
        {"role": "user", "content": [7]},
        {"role": "user", "content": {"words": "Hi"}},
    ],
)
def test_a_turn_whose_text_is_not_found_is_an_error(turn):
    with pytest.raises(InputError, match=r"a\.jsonl, line 2: needs a `(content|text)`"):
        originals([chat("Hi", "Hello"), {"messages": [turn]}])


def test_a_row_without_its_question_is_an_error():
    with pytest.raises(InputError, match=r"line 1: needs a text .* but has an empty input, output"):
        originals([{"input": "", "output": "Gone"}])


def test_a_reply_that_looks_like_a_message_is_read_as_it_stands():
    reply = '{"role": "manager", "from": "Paris"}'
    assert read_turns(Row("", {"instruction": "Go", "output": reply})) == (
        ("user", "Go"),
        ("assistant", reply),
    )
