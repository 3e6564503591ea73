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
from .shipping import shipping

_SHARD_BYTES = 1 << 20
_BUFFER_BYTES = 8 << 20  # read ahead of the replicas
_READERS, _MOST_TASKS = 4, 256
_SHARD = pa.schema([("file", pa.int64()), ("position", pa.int64()), ("text", pa.large_string())])
_PLANNING = threading.Lock()  # the current context is one for all threads
_NO_ROW = Row("", {})
_FAULT = -1  # as the file of a last row, whose text says what is wrong; Ray Data would print a traceback


def _shards(corpus: Corpus, files: range) -> Iterator[Any]:
    rows: list[tuple[int, int, str]] = []
    size = 0
    try:
        for file in files:
            for document in corpus.documents(file):
                rows.append(document[:3])
                size += len(document.text) + 64
                if size >= _SHARD_BYTES:
                    yield pa.table(list(zip(*rows, strict=True)), schema=_SHARD)
                    rows, size = [], 0
    except InputError as error:
        rows.append((_FAULT, 0, str(error)))
    if rows:
        yield pa.table(list(zip(*rows, strict=True)), schema=_SHARD)


class _Source(Datasource):
    def __init__(self, corpus: Corpus) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._corpus = corpus

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *others: Any, **options: Any) -> list[ReadTask]:
        cuts = [len(self._corpus.files) * task // parallelism for task in range(parallelism + 1)]
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [ReadTask(partial(_shards, self._corpus, range(*ends)), unknown) for ends in pairwise(cuts)]


class _Pause(ExecutionCallback):
    """While the replicas hold a reader back, Ray Data's scheduler would spin on a core of the driver."""

    def on_execution_step(self, executor: Any) -> None:
        time.sleep(0.05)


def stream(corpus: Corpus) -> Generator[Document]:
    """The documents come without their other fields."""
    is_local = "://" not in corpus.files[0]
    if is_local:
        corpus = replace(corpus, files=[os.path.abspath(path) for path in corpus.files])
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    os.environ["RAY_DATA_USAGE_DISABLED"] = "1"
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.custom_execution_callback_classes = [_Pause]
    context.target_max_block_size = _SHARD_BYTES
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = ExecutionResources.for_limits(
        object_store_memory=_BUFFER_BYTES
    )
    with _PLANNING, DataContext.current(context):
        dataset = ray.data.read_datasource(
            _Source(corpus),
            override_num_blocks=min(len(corpus.files), _MOST_TASKS),
            concurrency=min(len(corpus.files), _READERS),
            num_cpus=0,  # local files are read on the driver's node, which often offers none
            label_selector=here if is_local else None,
            **shipping(),
        )
    try:
        for shard in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for file, position, text in zip(*(column.to_pylist() for column in shard.columns), strict=True):
                if file == _FAULT:
                    raise InputError(text)
                yield Document(file, position, text, _NO_ROW)
    except ray.exceptions.RayError as error:
        cause = " ".join(str(error).strip().splitlines()[-2:])
        raise RunError(f"Reading the corpus failed: {cause:.400} The same command resumes.") from None
