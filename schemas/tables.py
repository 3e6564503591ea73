"""The Parquet tables of a run folder. docs/run-folder.md describes the columns."""

import pyarrow as pa

FORMAT = 1

_TEXT = pa.string()
_VERDICT = [
    ("verdict", _TEXT),
    ("reason", _TEXT),
    ("cpu_seconds", pa.float64()),
    ("base_passed", pa.bool_()),
    ("solution", _TEXT),
]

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
VERDICTS = pa.schema([("key", _TEXT), *_VERDICT])
RESULTS = pa.schema(
    [
        ("task_id", _TEXT),
        ("problem_key", _TEXT),
        ("sample", pa.int32()),
        ("completion", _TEXT),
        ("passed", pa.bool_()),
        ("result", _TEXT),
        *_VERDICT,
        ("fields", _TEXT),
    ]
)
