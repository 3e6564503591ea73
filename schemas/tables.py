"""The Parquet tables of a run folder. docs/run-folder.md describes the columns."""

import pyarrow as pa

FORMAT = 1

_TEXT = pa.string()

SAMPLES = pa.schema(
    [
        ("key", _TEXT),
        ("sample", pa.int32()),
        ("task_id", _TEXT),
        ("text", _TEXT),
        ("tokens", pa.int32()),
        ("truncated", pa.bool_()),
    ]
)
VERDICTS = pa.schema(
    [
        ("key", _TEXT),
        ("verdict", _TEXT),
        ("reason", _TEXT),
        ("cpu_seconds", pa.float64()),
        ("base_passed", pa.bool_()),
        ("solution", _TEXT),
    ]
)
USER_SCORES = pa.schema(
    [
        ("key", _TEXT),
        ("score", pa.float64()),
        ("metric", _TEXT),
        ("correct", pa.bool_()),
        ("prediction", _TEXT),
        ("reason", _TEXT),
        ("values", _TEXT),
    ]
)
ANSWERS = pa.schema(
    [
        ("key", _TEXT),
        ("loglikelihoods", pa.list_(pa.float64())),
        ("greedy", pa.list_(pa.bool_())),
        ("tokens", pa.int64()),
        ("squares", pa.float64()),
        ("text", _TEXT),
        ("truncated", pa.bool_()),
        ("dropped_shots", pa.int32()),
        ("lost_bytes", pa.int64()),
        ("total", pa.float64()),
        ("vector", pa.binary()),
    ]
)
DOCUMENTS = pa.schema(
    [
        ("file", _TEXT),
        ("position", pa.int64()),
        ("text_key", _TEXT),
        ("tokens", pa.int64()),
        ("bytes", pa.int64()),
        ("loglikelihood", pa.float64()),
        ("cross_entropy", pa.float64()),
        ("perplexity", pa.float64()),
        ("bits_per_byte", pa.float64()),
    ]
)
# The result of `code`, `execute`, `bench`, `cloze` and `score`: one row for each output.
SCORES = pa.schema(
    [
        ("item", _TEXT),
        ("item_key", _TEXT),
        ("sample", pa.int32()),
        ("prompt", _TEXT),
        ("completion", _TEXT),
        ("category", _TEXT),
        ("scorer", _TEXT),
        ("metric", _TEXT),
        ("score", pa.float64()),
        ("correct", pa.bool_()),
        ("prediction", _TEXT),
        ("reason", _TEXT),
        ("fields", _TEXT),
    ]
)
# What each kind of task adds to that.
CODE_COLUMNS = pa.schema(
    [
        ("task_id", _TEXT),
        ("problem_key", _TEXT),
        ("passed", pa.bool_()),
        ("result", _TEXT),
        ("verdict", _TEXT),
        ("cpu_seconds", pa.float64()),
        ("base_passed", pa.bool_()),
        ("solution", _TEXT),
    ]
)
QUESTION_COLUMNS = pa.schema([("loglikelihoods", pa.list_(pa.float64()))])
PRUNED = pa.schema(
    [
        ("document", _TEXT),
        ("file", _TEXT),
        ("position", pa.int64()),
        ("kept", pa.bool_()),
        ("reason", _TEXT),
        ("score", pa.float64()),
        ("duplicate_of", _TEXT),
        ("duplicate_of_row", pa.int64()),
    ]
)
