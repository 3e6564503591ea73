"""`score`, and the user's own scorer."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from textwrap import dedent

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import cli, read_lines, write_lines

import stagewise

CITIES = ["Paris", "Rome", "Oslo"]
SUMS = [{"id": f"q{n}", "question": f"{n} + 1?", "answer": str(n + 1)} for n in range(4)]
# The first and the last are right.
REPLIES = [row | {"reply": reply} for row, reply in zip(SUMS, ["It is 1.", "5", "", "4"], strict=True)]


def score(rows, **options):
    return stagewise.score(write_lines("replies.jsonl", rows), quiet=True, **options)


def values(result):
    return {name: metric.value for name, metric in result.metrics.items()}


def write_scorer(source, name="mine.py"):
    Path(name).write_text(dedent(source).lstrip())
    return f"{name}:grade"


def test_each_item_gets_the_scorer_that_its_answer_asks_for():
    rows = [
        {"category": "a", "choices": CITIES, "answer": "B", "reply": "<think>A</think>It is Rome."},
        {"category": "b", "answer": "1,200", "reply": "She has $1200.00"},
        {"category": "c", "question": "首都是？", "answer": "北京", "reply": "上海"},
    ]
    result = score(rows, items="items.jsonl")
    lines = read_lines("items.jsonl")
    assert [(line["scorer"], line["score"], line["correct"]) for line in lines] == [
        ("choice", 1, True),
        ("number", 1, True),
        ("rouge_l", 0, False),
    ]
    assert lines[0]["prediction"] == "B" and result.settings["scorers"] == ["choice", "number", "rouge_l"]
    assert result.metrics["average"].value == pytest.approx(2 / 3)
    assert result.to_arrow()["completion"].to_pylist() == [row["reply"] for row in rows]


def test_it_starts_no_ray_and_imports_no_model_library():
    write_lines("replies.jsonl", REPLIES)
    scorer = write_scorer("def grade(item, reply): return item['answer'] in reply")
    script = (
        f"import stagewise, sys; stagewise.score('replies.jsonl', scorer={scorer!r}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"ray", "torch", "transformers"} & set(modules)


def test_a_named_scorer_overrides_the_choice_or_refuses_by_item():
    assert score(REPLIES, scorer="exact_match").to_arrow()["score"].to_pylist() == [0, 0, 0, 1]
    with pytest.raises(stagewise.InputError, match=r"line 1: .*needs choices"):
        score(REPLIES, scorer="choice")
    with pytest.raises(stagewise.InputError, match=r"no scorer numbr\. Choose from"):
        score(REPLIES, scorer="numbr")


def test_rows_in_memory_and_a_table_score_as_the_file_does():
    pd.DataFrame(REPLIES).to_csv("replies.csv", index=False)
    for source in (REPLIES, pd.DataFrame(REPLIES), "replies.csv"):
        assert stagewise.score(source, quiet=True).metrics == score(REPLIES).metrics


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([SUMS[0]], "line 1: needs a `reply`"),
        ([REPLIES[0], REPLIES[1] | {"reply": None}], "line 2: needs a text in `reply`"),
        ([REPLIES[0] | {"reply": {"content": "1"}}], "must be a text or a list of texts"),
        ([SUMS[0] | {"prediction": "1", "completion": "2"}], "both `prediction` and `completion`"),
        ([{"reply": "1"}], "line 1: needs an `answer`"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_scored(rows, message):
    with pytest.raises(stagewise.InputError, match=message):
        score(rows)
    assert not Path("stagewise-runs").exists()


class TestWithBenchmark:
    def scores(self, benchmark, replies):
        result = score(replies, benchmark=write_lines("benchmark.jsonl", benchmark))
        return result.to_arrow()["score"].to_pylist()

    def test_replies_are_matched_by_id_in_any_order_and_a_subset_is_named(self):
        replies = [{"id": "q3", "reply": "4"}, {"id": "q0", "reply": "4"}]
        result = score(replies, benchmark=write_lines("benchmark.jsonl", SUMS))
        assert result.to_arrow()["score"].to_pylist() == [1, 0]
        assert result.settings["subset"] and "2 of the 4 items" in " ".join(result.notes)

    def test_without_ids_the_question_or_a_clear_row_number_tells(self):
        plain = [{"question": row["question"], "answer": row["answer"]} for row in SUMS]
        assert self.scores(plain, [{"question": "2 + 1?", "reply": "3"}]) == [1]
        assert self.scores(plain, [{"id": 0, "reply": "1"}, {"id": 2, "reply": "3"}]) == [1, 1]
        assert self.scores(plain, [{"id": 4, "reply": "4"}, {"id": 2, "reply": "2"}]) == [1, 1]
        with pytest.raises(stagewise.InputError, match="from 0 or from 1"):
            self.scores(plain, [{"id": 2, "reply": "2"}])

    def test_an_unknown_or_ambiguous_id_is_refused(self):
        with pytest.raises(stagewise.InputError, match=r"line 1: no item .* has the id q9"):
            self.scores(SUMS, [{"id": "q9", "reply": "1"}])
        suite = [SUMS[0] | {"category": "a"}, SUMS[1] | {"id": "q0", "category": "b"}]
        with pytest.raises(stagewise.InputError, match="several items"):
            self.scores(suite, [{"id": "q0", "reply": "2"}])
        assert self.scores(suite, [{"id": "q0", "category": "B", "reply": "2"}]) == [1]

    def test_a_row_that_contradicts_its_id_is_refused(self):
        assert self.scores(SUMS, [{"id": "q1", "prompt": "Solve: 1 + 1?\nAnswer:", "reply": "2"}]) == [1]
        assert self.scores(SUMS, [{"id": "chat-7", "question_id": "q1", "reply": "2"}]) == [1]
        with pytest.raises(
            stagewise.InputError, match=r"line 1: the item with the id q2 .* another question"
        ):
            self.scores(SUMS, [REPLIES[1] | {"id": "q2"}])
        item = {"id": 1, "question": "Where?", "choices": CITIES, "answer": "A"}
        with pytest.raises(stagewise.InputError, match="other choices"):
            self.scores([item], [item | {"choices": CITIES[::-1], "reply": "C"}])

    def test_several_replies_to_an_item_weigh_as_one_item(self):
        replies = [
            {"id": "q0", "reply": ["1", "1", "7"]},
            {"id": "q1", "reply": "7"},
            {"id": "q0", "reply": "1"},
        ]
        result = score(replies, benchmark=write_lines("benchmark.jsonl", SUMS))
        assert result.count == 2 and result.metrics["number_match"].value == (3 / 4 + 0) / 2
        assert result.to_arrow()["sample"].to_pylist() == [0, 1, 2, 0, 3]


class TestSeveralReplies:
    def test_similarity_weighs_each_item_once_as_the_report_does(self):
        rows = [{"answer": "a b", "reply": ["a b"] * 9}, *[{"answer": "a b", "reply": ["x"]}] * 9]
        result = score(rows, out="run")
        [reported] = stagewise.report("run", format="md").details["scores"]
        assert result.metrics["rouge_l"].value == pytest.approx(0.1) == reported["value"]

    def test_each_keeps_its_own_fields(self):
        rows = [{"id": 1, "reply": "x", "rating": 9}, {"id": 1, "reply": "y", "rating": 1}]
        result = score(rows, scorer=lambda item, reply: item["rating"], items="items.jsonl")
        assert values(result) == {"score": 5} and [line["rating"] for line in read_lines("items.jsonl")] == [
            9,
            1,
        ]

    def test_those_of_two_models_are_not_averaged(self):
        with pytest.raises(stagewise.InputError, match="line 2: this item has replies from both 'a' and 'b'"):
            score([REPLIES[0] | {"model": name} for name in "ab"])

        with pytest.raises(stagewise.InputError, match="replies from both"):
            score([{"question": "1 + 1?", "answer": "2", "reply": "2", "model": name} for name in "ab"])

    def test_a_printed_list_in_a_table_is_ambiguous(self):
        pd.DataFrame({"answer": ["1"], "reply": [["1", "2"]]}).to_csv("replies.csv")
        with pytest.raises(stagewise.InputError, match="one reply or several"):
            stagewise.score("replies.csv")


def test_a_repeated_command_or_rows_in_memory_keep_their_place_in_the_report():
    before, after = ([{"id": n, "answer": "1", "reply": reply} for n in range(12)] for reply in "21")
    for rows in (before, after, before):
        stagewise.score(rows, out="run", quiet=True)
    [step] = stagewise.report("run", format="md").details["stages"]
    assert step["verdict"] == "improved"


class TestUserScorer:
    def test_results_of_different_scorers_are_not_compared(self):
        score(REPLIES, scorer=lambda item, reply: len(reply) > 0, out="one")
        score(REPLIES, scorer=lambda item, reply: len(reply) > 1, out="other")
        with pytest.raises(stagewise.InputError, match=r"the scorers differ.*Score both with the same one"):
            stagewise.compare("one", "other")

    def test_a_partials_arguments_tell_scorers_apart(self):
        for out, longest in (("one", 1), ("same", 1), ("other", 2)):
            score(REPLIES, scorer=partial(lambda most, item, reply: len(reply) <= most, longest), out=out)
        assert stagewise.compare("one", "same").details["flipped"] == []
        with pytest.raises(stagewise.InputError, match="the scorers differ"):
            stagewise.compare("one", "other")

    def test_rows_with_no_answer_are_told_apart_by_their_ids_and_fields(self):
        rows = [{"id": n, "question": "Write.", "reply": "x" * n} for n in range(4)]
        for out, ordered in (("one", rows), ("other", rows[::-1])):
            score(ordered, scorer=lambda item, reply: len(reply), out=out)
        assert stagewise.compare("one", "other").details["flipped"] == []
        benchmark = write_lines("benchmark.jsonl", [{"question": "Write.", "word": word} for word in "ab"])
        with pytest.raises(stagewise.InputError, match="several items"):
            score(
                [{"question": "Write.", "reply": "b"}], benchmark=benchmark, scorer=lambda item, reply: True
            )

    def test_an_items_file_that_is_scored_again_loses_its_earlier_grade(self):
        score(REPLIES, scorer=lambda item, reply: {"correct": True, "reason": "always"}, items="first.jsonl")
        stagewise.score("first.jsonl", scorer=lambda item, reply: 0.5, items="second.jsonl", quiet=True)
        line = read_lines("second.jsonl")[0]
        assert line["score"] == 0.5 and not {"correct", "reason"} & line.keys()

    def test_a_package_beside_it_is_part_of_its_source(self):
        Path("code/lib").mkdir(parents=True)
        Path("code/lib/__init__.py").write_text("from .values import VALUE")
        source = "import lib.values\ndef grade(item, reply): return lib.VALUE + lib.values.VALUE"
        scorer = write_scorer(source, "code/mine.v2.py")
        for value in (0.25, 0.5):
            Path("code/lib/values.py").write_text(f"VALUE = {value}")
            assert values(score(REPLIES, scorer=scorer)) == {"score": 2 * value}

    @pytest.mark.parametrize("method", ["forkserver", "fork"])
    def test_it_may_start_processes_and_they_may_print(self, method):
        Path("helper.py").write_text("import os\ndef size(text): return os.system('echo noise') + len(text)")
        scorer = write_scorer(f"""
            import multiprocessing, helper
            def work(reply): return helper.size(reply)
            def grade(item, reply):
                with multiprocessing.get_context({method!r}).Pool(1) as pool:
                    return pool.apply_async(work, (reply,)).get(30)
        """)
        done = cli("score", write_lines("replies.jsonl", REPLIES[:1]), "--scorer", scorer, "--json")
        assert json.loads(done.stdout)["metrics"]["score"]["value"] == 8 and "Traceback" not in done.stderr

    @pytest.mark.parametrize(
        ("function", "expected", "correct"),
        [
            (lambda item, reply: item["answer"] in reply, {"accuracy": 0.5}, True),
            (lambda item, reply: pd.Series([len(reply)]).iloc[0], {"score": 2.5}, None),
            (lambda item, reply: len(reply) > 0 and 0.5, {"score": 0.375}, None),
            (
                lambda item, reply: {"size": len(reply), "correct": bool(reply)},
                {"accuracy": 0.75, "size": 2.5},
                True,
            ),
            (lambda item, reply: {"f1": 0.25, "reason": "always"}, {"f1": 0.25}, None),
        ],
    )
    def test_what_it_may_return(self, function, expected, correct):
        assert values(score(REPLIES, scorer=function, items="items.jsonl")) == expected
        assert read_lines("items.jsonl")[0].get("correct") is correct

    @pytest.mark.parametrize("returned", [None, "yes", float("nan"), {}, {"a": [1]}, {"correct": 0.5}])
    def test_anything_else_is_an_error(self, returned):
        with pytest.raises(stagewise.InputError, match=r"line 1 \(id q0\), the scorer <lambda> returned"):
            score(REPLIES, scorer=lambda item, reply: returned)

    def test_rows_need_no_answer_and_may_have_any_shape(self):
        rows = [{"answer": {"keys": ["a"]}, "choices": 3, "reply": '{"a": 1}'}, {"reply": "{}"}]
        assert values(score(rows, scorer=lambda item, reply: bool(json.loads(reply)))) == {"accuracy": 0.5}

    @settings(max_examples=10)
    @given(st.lists(st.integers(-50, 50), min_size=3, max_size=30).filter(lambda numbers: max(numbers) > 1))
    def test_numbers_of_any_size_get_students_interval(self, numbers):
        rows = [{"reply": str(number)} for number in numbers]
        metric = stagewise.score(rows, scorer=lambda item, reply: int(reply), quiet=True).metrics["score"]
        half_width = stats.t.ppf(0.975, len(numbers) - 1) * stats.sem(numbers)
        assert (metric.low, metric.high) == pytest.approx(
            (metric.value - half_width, metric.value + half_width)
        )

    @pytest.mark.parametrize("fault", ["1 / len(reply)", "exit(0)", "helper.invert(len(reply))"])
    def test_an_exception_names_the_item_and_the_line_and_gives_no_score(self, fault):
        Path("helper.py").write_text("\n\n\ndef invert(number): return 1 / number\n")
        scorer = write_scorer(f"import helper\ndef grade(item, reply):\n    return bool(reply) or {fault}")
        done = cli("score", write_lines("replies.jsonl", REPLIES), "--scorer", scorer, "--out", "run")
        line = "helper.py, line 4" if "helper" in fault else "mine.py, line 3"
        assert done.returncode == 2 and f"replies.jsonl, line 3 (id q2): {line}" in done.stderr
        assert "Traceback" not in done.stderr and not Path("run/results").exists()

    @pytest.mark.parametrize(
        ("source", "message"),
        [
            ("def grade(item, reply)", r"mine\.py, line 1: SyntaxError"),
            ("\n\nimport os\nimport no_such_module", r"mine\.py, line 2: ModuleNotFoundError"),
            ("def other(item, reply): ...", "has no function `grade`"),
            ("def grade(reply): ...", r"calling mine\.py:grade\(item, reply\): TypeError"),
        ],
    )
    def test_a_file_that_cannot_be_used_says_why(self, source, message):
        with pytest.raises(stagewise.InputError, match=message):
            score(REPLIES, scorer=write_scorer(source))

    def test_scores_are_reused_until_the_file_or_its_helper_changes(self):
        scorer = write_scorer("""
            def grade(item, reply):
                from limits import LONGEST
                open("calls", "a").write("x")
                return len(reply) <= LONGEST
        """)
        for longest, accuracy, calls in ((1, 0.75, 4), (1, 0.75, 4), (0, 0.25, 8)):
            Path("limits.py").write_text(f"LONGEST = {longest}")
            assert values(score(REPLIES, scorer=scorer)) == {"accuracy": accuracy}
            assert len(Path("calls").read_text()) == calls

    def test_a_function_is_called_afresh_since_its_state_may_have_changed(self):
        def grade(item, reply):
            item.clear()
            return len(reply) <= state["longest"]

        state = {}
        for state["longest"], accuracy in ((1, 0.75), (0, 0.25)):
            assert values(score(REPLIES, scorer=grade, items="items.jsonl")) == {"accuracy": accuracy}
        assert read_lines("items.jsonl")[0]["question"] == "0 + 1?"

    def test_the_items_file_never_replaces_the_scorer(self):
        with pytest.raises(stagewise.InputError, match="would overwrite an input"):
            score(REPLIES, scorer=write_scorer("def grade(item, reply): return True"), items="mine.py")

    def test_ratings_are_compared_and_reported(self):
        scorer = write_scorer("def grade(item, reply): return {'rating': len(reply), 'empty': not reply}")
        for name, extra in (("before", 0), ("after", 2)):
            rows = [{"id": n, "reply": "x" * (1 + n % 3 + extra)} for n in range(30)]
            for out in (name, "both"):
                stagewise.score(write_lines(f"{name}.jsonl", rows), scorer=scorer, out=out, quiet=True)
        compared = stagewise.compare("before", "after")
        change = compared.metrics["rating"]
        assert compared.details["verdict"] == "improved" and change.low == change.value == 2
        [stage] = stagewise.report("both").details["stages"]
        assert [(entry["metric"], entry["verdict"]) for entry in stage["comparisons"]] == [
            ("rating", "improved"),
            ("empty", "no measurable change"),
        ]
        assert stage["comparisons"][0]["after"]["value"] == pytest.approx(4)


@pytest.mark.ray
@pytest.mark.usefixtures("one_ray")
class TestOnRay:
    def test_with_an_address_the_scorer_runs_on_the_clusters_workers(self):
        Path("helper.py").write_text("import os, threading\nLOCK = threading.Lock()\nPID = os.getpid()\n")
        scorer = write_scorer("import helper\ndef grade(item, reply): return helper.PID / len(reply)")
        rows = [{"reply": "x", "n": n} for n in range(40)]
        pids = score(rows, scorer=scorer, address="auto").to_arrow()["score"].to_pylist()
        assert len(pids) == 40 and os.getpid() not in pids
        assert values(score(rows, scorer=lambda item, reply: item["n"] < 10, address="auto")) == {
            "accuracy": 0.25
        }
        with pytest.raises(stagewise.InputError, match=r"line 1: mine\.py, line 2: ZeroDivisionError"):
            score([{"reply": ""}], scorer=scorer, address="auto")

    @pytest.mark.model
    def test_editing_the_scorer_scores_again_and_samples_nothing(self, tiny_model):
        options = {"max_new_tokens": 4, "quiet": True, "out": "run", "items": "items.jsonl"}
        benchmark = write_lines("benchmark.jsonl", SUMS)
        built_in = stagewise.bench(tiny_model, benchmark, **options)
        rescored = stagewise.score("items.jsonl", out="rescored", quiet=True)
        assert built_in.details["answered"] == 4 and rescored.metrics == built_in.metrics
        assert stagewise.compare("run", "rescored").count == 4
        with pytest.raises(
            stagewise.InputError, match=r"benchmark\.jsonl, line 1 .*mine\.py, line 1: KeyError"
        ):
            stagewise.bench(tiny_model, benchmark, scorer=write_scorer("def grade(i, r): i['x']"), **options)
        for below, accuracy in ((2, 0.25), (4, 0.75)):
            scorer = write_scorer(f"def grade(item, reply): return int(item['answer']) < {below}")
            result = stagewise.bench(tiny_model, benchmark, scorer=scorer, **options)
            assert values(result) == {"accuracy": accuracy} and result.details["answered"] == 0

    @pytest.mark.model
    def test_a_scorer_gets_written_replies_to_choices_and_to_questions_with_no_answer(self, tiny_model):
        rows = [{"question": "Where?", "choices": CITIES, "answer": "B"}, {"question": "Write a poem."}]
        options = {"scorer": lambda item, reply: len(reply), "max_new_tokens": 4, "quiet": True}
        result = stagewise.bench(tiny_model, write_lines("benchmark.jsonl", rows), **options)
        table = result.to_arrow().to_pydict()
        assert table["score"] == [len(reply) for reply in table["completion"]] and all(table["score"])
        with pytest.raises(stagewise.InputError, match="--method letter the model writes none"):
            stagewise.bench(tiny_model, "benchmark.jsonl", method="letter", **options)
