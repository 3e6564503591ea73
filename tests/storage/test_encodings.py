"""An encoding for each file."""

import json
from pathlib import Path

import pytest
from support import ADD, cli

import stagewise
from stagewise import InputError
from stagewise.commands.sweep.planning import read_plan
from stagewise.schemas.encodings import encoding_of, normalized
from stagewise.schemas.settings.sweeps import SweepSettings


def test_a_gbk_benchmark_meets_utf8_samples():
    problem = ADD | {"test": "def check(f):\n    assert f('北', '京') == '北京市'\n"}
    Path("题目.jsonl").write_text(json.dumps(problem, ensure_ascii=False), "gbk")
    sample = {"task_id": "own/add", "completion": "    return a + b + '市'"}
    Path("a.jsonl").write_text(json.dumps(sample, ensure_ascii=False))
    words = "execute", "a.jsonl", "--benchmark", "题目.jsonl", "--json"
    assert "--encoding '题目.jsonl=gbk'" in cli(*words).stderr
    done = cli(*words, "--encoding", "gbk", "--encoding", "./a.jsonl=utf8")
    assert json.loads(done.stdout)["metrics"]["pass@1"]["value"] == 1
    for encoding in ("题目.jsonl=gbk", {Path("题目.jsonl").absolute(): "GBK"}):
        assert stagewise.execute("a.jsonl", benchmark="题目.jsonl", encoding=encoding).verdicts == {
            "passed": 1
        }
    causes = {
        "b.jsonl=gbk": "b.jsonl, which is no input",
        "a.jsonl=gkb": "no such encoding",
        "gbk,big5": "two",
    }
    for encoding, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            stagewise.execute("a.jsonl", benchmark="题目.jsonl", encoding=encoding)


@pytest.mark.parametrize(
    ("setting", "path", "expected"),
    [
        ("dev.csv=gbk", "dev.csv", "gbk"),
        ("dev.csv=gbk", "suite/dev.csv", "utf-8"),  # there is a dev.csv, so that one is meant
        ("test.csv=gbk", "suite/test.csv", "gbk"),
        ("test.csv=gbk", "suite/latest.csv", "utf-8"),
        ("suite=gbk,suite/a.csv=big5", "suite/a.csv", "big5"),
        ("suite/a.csv=big5,suite/=gbk", "suite/b.csv", "gbk"),
        ("*.csv=gbk,utf-16", "suite/a.csv", "gbk"),
        ("*.csv=gbk,utf-16", "suite/a.txt", "utf-16"),
        ("lang=zh/a,b [1].csv=gbk", "lang=zh/a,b [1].csv", "gbk"),
        ("s3://bucket/zh=gbk", "s3://bucket/zh/a.csv?region=x", "gbk"),
    ],
)
def test_the_closest_rule_gives_a_files_encoding(setting, path, expected):
    Path("suite").mkdir()
    Path("dev.csv").touch()
    assert encoding_of(path, normalized(setting)) == expected


def test_a_plan_takes_an_encoding_for_one_file():
    Path("plan.yaml").write_text(
        "models: m\nevaluations:\n- bench: {benchmark: 题.csv, encoding: {题.csv: gbk}}\n- cloze: a.txt"
    )
    jobs = read_plan(SweepSettings(plan="plan.yaml", encoding="a.txt=big5")).jobs
    assert [job.settings.encoding for job in jobs] == ["题.csv=gbk", "a.txt=big5"]


def test_kept_files_have_the_encodings_that_they_came_in():
    Path("corpus").mkdir()
    texts = {
        "a.csv": "text\r\n渡轮七点出发\r\n".encode("gbk"),
        "b.jsonl": '{"text": "今天天气很好"}\n'.encode(),
    }
    for name, content in texts.items():
        Path("corpus", name).write_bytes(content)
    stagewise.prune("corpus", by="duplicates", kept="kept", encoding="a.csv=gbk")
    assert {name: Path("kept", name).read_bytes() for name in texts} == texts
