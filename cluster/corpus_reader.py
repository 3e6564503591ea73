"""Ray Data reads a corpus's files side by side, and streams their documents as small shards, in order."""

import logging
import os
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import pyarrow as pa
import ray
from ray.data import DataContext, Datasource, ExecutionResources, ReadTask
from ray.data._internal.execution.execution_callback import ExecutionCallback
from ray.data.block import BlockMetadata

from ..schemas.errors import InputError, RunError
from ..schemas.rows import Row
from ..storage.corpus import Corpus, Document
from .runtime_env import runtime_env_options

_SHARD_BYTES = 1 << 20
_ROW_OVERHEAD_BYTES = 64  # so that a shard of empty documents fills up too
_READ_AHEAD_BYTES = 8 << 20
_MAX_CONCURRENT_READS = 4
_MAX_READ_TASKS = 256
_SCHEDULER_PAUSE_SECONDS = 0.05
_SHARD_SCHEMA = pa.schema([("file", pa.int64()), ("position", pa.int64()), ("text", pa.large_string())])
_CONTEXT_LOCK = threading.Lock()  # all threads share Ray Data's current context
_NO_ROW = Row("", {})
# Bad input travels as a last row with this file number and the message as its text. If the read task raised,
# Ray Data would print a traceback.
_ERROR_FILE = -1


def _read_shards(corpus: Corpus, files: range) -> Iterator[Any]:
    rows: list[tuple[int, int, str]] = []
    size = 0
    try:
        for file in files:
            for document in corpus.documents(file):
                rows.append(document[:3])  # its file, position and text
                size += len(document.text) + _ROW_OVERHEAD_BYTES
                if size >= _SHARD_BYTES:
                    yield _to_table(rows)
                    rows = []
                    size = 0
    except InputError as error:
        rows.append((_ERROR_FILE, 0, str(error)))
    if rows:
        yield _to_table(rows)


def _to_table(rows: list[tuple[int, int, str]]) -> Any:
    columns = list(zip(*rows, strict=True))
    return pa.table(columns, schema=_SHARD_SCHEMA)


class _CorpusDatasource(Datasource):
    def __init__(self, corpus: Corpus) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._corpus = corpus

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *others: Any, **options: Any) -> list[ReadTask]:
        bounds = [len(self._corpus.files) * index // parallelism for index in range(parallelism + 1)]
        no_metadata = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [
            ReadTask(partial(_read_shards, self._corpus, range(start, stop)), no_metadata)
            for start, stop in pairwise(bounds)
        ]


class _ThrottleScheduler(ExecutionCallback):
    """Slows Ray Data's scheduling loop, which would spin on a core of the driver under backpressure."""

    def on_execution_step(self, executor: Any) -> None:
        time.sleep(_SCHEDULER_PAUSE_SECONDS)


def stream(corpus: Corpus) -> Generator[Document]:
    """Yield the corpus's documents in order, with their text and without their other fields."""
    dataset = _dataset(corpus)
    try:
        for shard in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            columns = [column.to_pylist() for column in shard.columns]
            for file, position, text in zip(*columns, strict=True):
                if file == _ERROR_FILE:
                    raise InputError(text)
                yield Document(file, position, text, _NO_ROW)
    except ray.exceptions.RayError as error:
        cause = " ".join(str(error).strip().splitlines()[-2:])
        raise RunError(f"Reading the corpus failed: {cause:.400} The same command resumes.") from None


def _dataset(corpus: Corpus) -> Any:
    label_selector = None
    if "://" not in corpus.files[0]:  # only the driver's node is sure to have local files
        corpus = replace(corpus, files=[os.path.abspath(path) for path in corpus.files])
        label_selector = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    os.environ["RAY_DATA_USAGE_DISABLED"] = "1"
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = _data_context()
    with _CONTEXT_LOCK, DataContext.current(context):
        return ray.data.read_datasource(
            _CorpusDatasource(corpus),
            override_num_blocks=min(len(corpus.files), _MAX_READ_TASKS),
            concurrency=min(len(corpus.files), _MAX_CONCURRENT_READS),
            num_cpus=0,  # the driver's node often offers no CPUs
            label_selector=label_selector,
            **runtime_env_options(),
        )


def _data_context() -> DataContext:
    context = DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.custom_execution_callback_classes = [_ThrottleScheduler]
    context.target_max_block_size = _SHARD_BYTES
    context.execution_options.preserve_order = True
    limits = ExecutionResources.for_limits(object_store_memory=_READ_AHEAD_BYTES)
    context.execution_options.resource_limits = limits
    return context
