"""One copy of a model: it takes tasks as text and answers them, on either engine."""

import gc
import math
import os
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from operator import eq
from typing import Any

from ..schemas.generation import (
    Checkpoint,
    Draw,
    Likelihood,
    Placement,
    Prompt,
    Request,
    Sample,
    Sampling,
    Setup,
)
from ..schemas.questions import Answer, Excerpt, Passage, Question, Recital, Task
from ..storage import checkpoints
from . import stopping
from .futures import when_all

_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


class Replica:
    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        # Ray sets one thread, and torch reads that as it is imported, so the imports come after.
        threads = min(placement.threads, len(os.sched_getaffinity(0)))
        os.environ.update(_QUIET, OMP_NUM_THREADS=str(threads))
        gc.disable()  # until the model is loaded: collecting takes a fifth of the time of these imports
        from .framing import Framing

        self._checkpoint, self._placement = checkpoint, replace(placement, threads=threads)
        self._framing = Framing(checkpoint)
        self._tokenizer = self._framing.tokenizer

    def settle(self, asked: Setup) -> Setup:
        from .engines import choice

        chat = self._tokenizer.is_chat if asked.chat is None else asked.chat
        setup = choice.settle(asked, self._framing.config, self._placement)
        return replace(setup, chat=chat, window=self._framing.window)

    def load(self, setup: Setup, examples: Sequence[Task]) -> tuple[int, dict[str, Any]]:
        """Check the examples, then load the weights. Return the capacity, and facts for the run's record."""
        from .engines import choice
        from .framing import loading

        longest = max(map(self._framing.length, examples))
        start = choice.starter(setup, self._placement, embeds=isinstance(examples[0], Passage))
        folder = checkpoints.fetch(self._checkpoint, weights=True)
        with loading(self._checkpoint.source):
            self._engine: Any = start(folder, longest)
        gc.freeze()
        gc.enable()
        self.capacity = self._engine.capacity
        return self.capacity, choice.facts(setup, self._placement)

    def submit(self, task: Task) -> Future[Any]:
        """A draw gives a `Sample`, and the other tasks an `Answer`."""
        if isinstance(task, Draw):
            return self._sample(task)
        if isinstance(task, Recital):
            return self._recite(task)
        if isinstance(task, Passage):
            return when_all([self._engine.submit(task.text)], lambda found: found[0])
        return self._read(task) if isinstance(task, Excerpt) else self._answer(task)

    def close(self) -> None:
        self._engine.close()

    def _sample(self, draw: Draw) -> Future[Sample]:
        prompt, tokens = draw.prompt, self._tokenizer.encode(draw.prompt)
        room = min(draw.sampling.max_new_tokens, self._framing.window - len(tokens))
        request = Request(
            tokens,
            draw.seed,
            replace(draw.sampling, max_new_tokens=room),
            self._tokenizer.end_tokens(prompt),
            partial(self._tokenizer.has_ended, prompt),
            stopping.hints(prompt),
        )

        def finish(written: list[list[int]]) -> Sample:
            text, ended = self._tokenizer.answer(prompt, written[0])
            return Sample(text, len(written[0]), truncated=not ended)

        return when_all([self._engine.submit(request)], finish)

    def _answer(self, question: Question) -> Future[Answer]:
        fitted = self._framing.fit(question)
        answer = partial(Answer, dropped_shots=fitted.dropped_shots, lost_bytes=fitted.lost_bytes)

        def written(samples: list[Sample]) -> Answer:
            return answer([], [], samples[0].tokens, text=samples[0].text, truncated=samples[0].truncated)

        def scored(found: list[Likelihood]) -> Answer:
            tokens = sum(len(each.logprobs) for each in found)
            return answer([_total(each.logprobs) for each in found], [each.greedy for each in found], tokens)

        if fitted.spans:
            return when_all(self._engine.score(fitted.spans), scored)
        greedy = Sampling(0.0, 1.0, question.max_new_tokens)
        return when_all([self._sample(Draw(fitted.prompt, greedy, 0))], written)

    def _read(self, excerpt: Excerpt) -> Future[Answer]:
        spans, unscored = self._framing.spans(excerpt)

        def scored(found: list[Likelihood]) -> Answer:
            values = [value for each in found for value in each.logprobs]
            squares, el2n = math.hypot(*values) ** 2, sum(each.el2n for each in found)
            return Answer([_total(values)], [], len(values), squares, lost_bytes=unscored, total=el2n)

        return when_all(self._engine.score(spans), scored)

    def _recite(self, recital: Recital) -> Future[Answer]:
        tokens, _ = self._tokenizer.document(recital.text, bos=True)
        shown, rest = tokens[: recital.prefix + 1], tokens[recital.prefix + 1 :][: recital.prefix]
        ends = self._tokenizer.end_tokens(Prompt(""))
        request = Request(tuple(shown), 0, Sampling(0.0, 1.0, len(rest)), ends, lambda _: False, ())

        def compared(written: list[list[int]]) -> Answer:
            return Answer([], [], len(rest), total=sum(map(eq, rest, written[0])) if rest else 0)

        return when_all([self._engine.submit(request)] if rest else [], compared)


def _total(logprobs: list[float]) -> float:
    if not math.isfinite(total := sum(logprobs, 0.0)):
        raise FloatingPointError(
            "the model's scores are not finite; its weights are broken, or try --dtype float32"
        )
    return total
