"""The task of `cloze`: whether the model fills each blank, and how likely it finds the right word."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ....schemas import tables
from ....schemas.evaluation import Output, Score, ScoreRow, Summary, WorkDone
from ....schemas.requests import Question
from ....schemas.results import Result
from ...metrics.statistics import Ratio, bounded_mean, exponential
from ..window import loss_fields, model_report
from .items import ClozeItem


@dataclass(frozen=True)
class ClozeTask:
    items: Sequence[ClozeItem]
    settings: dict[str, Any]  # for the result's record
    repeats = None

    @staticmethod
    def scorer(item: ClozeItem, output: Output) -> Score:
        """With candidates, the right one must be the likeliest. Without, the model must write an answer."""
        if item.right is None:
            return Score(any(output.greedy), correct=any(output.greedy))
        likeliest = item.candidates[output.loglikelihoods.index(max(output.loglikelihoods))]
        is_right = likeliest == item.candidates[item.right]
        return Score(is_right, correct=is_right, prediction=likeliest)

    def prompts(self) -> dict[int, Question]:
        return {index: item.question for index, item in enumerate(self.items)}

    def item_name(self, index: int) -> str:
        return self.items[index].question.name

    def content(self) -> object:
        return [item.right for item in self.items]

    def check_counts(self, outputs_by_item: Counter[int]) -> None:
        """It takes no file of outputs."""

    def summarize(self, graded: Callable[[], Iterable[tuple[Output, Score]]], work: WorkDone) -> Summary:
        pairs = list(graded())
        outputs = [output for output, _ in pairs]
        metrics = {"accuracy": bounded_mean([score.value for _, score in pairs])}
        if all(item.right is None for item in self.items):
            nats_per_item = Ratio()
            for output in outputs:
                nats_per_item.add(-max(output.loglikelihoods), 1)
            metrics["perplexity"] = exponential(nats_per_item.metric())
        details, notes = model_report(outputs, work)
        result = Result(metrics, len(outputs), settings=self.settings, details=details, notes=notes)
        return Summary(result, (self._row(output, score) for output, score in pairs), tables.QUESTION_COLUMNS)

    def _row(self, output: Output, score: Score) -> ScoreRow:
        item = self.items[output.item]
        question = item.question
        line = item.fields | {"loglikelihoods": output.loglikelihoods}
        if item.right is None:
            line["target"] = question.continuations[0]
        else:
            line["prediction"] = score.prediction
        line |= {"correct": score.correct, **loss_fields(output)}
        category = line.get("category")
        return ScoreRow(
            item=str(output.item + 1),
            item_key=item.key,
            sample=0,
            prompt=f"{question.passage}{question.text}⟦{item.right_continuation}⟧",
            completion=None,
            category=None if category is None else str(category),
            scorer="cloze",
            score=score,
            fields=line,
            extra_columns=(output.loglikelihoods,),
            line=line,
        )
