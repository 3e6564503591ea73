"""The task of `bench` and `score`: questions, with a score for each capability and their average."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from ....schemas import tables
from ....schemas.evaluation import Output, Score, ScoreRow, Summary, WorkDone
from ....schemas.items import Item
from ....schemas.options import MetricOptions
from ....schemas.requests import Question
from ....schemas.results import Metric, Result, Scores
from ....schemas.rows import indexes_by_name
from ...metrics.similarity.scoring import SimilarityScores
from ...metrics.statistics import average
from ...reasoning import final_reply
from ...scorers.user_function import UserFunction, with_one_main_metric
from ..window import loss_fields, model_report
from .reduction import ScoredItem, item_metrics, main_metric, metric_values, suite_metrics, unbounded_metrics
from .scorers import BuiltInScorers


@dataclass(frozen=True)
class QuestionTask:
    items: Sequence[Item]
    scorer: BuiltInScorers | UserFunction
    similarity: MetricOptions  # of each open answer to its references
    seed: int  # for the intervals of those
    settings: dict[str, Any]  # for the result's record
    questions: Sequence[Question] = ()  # only where a model is asked
    notes: list[str] = field(default_factory=list)
    repeats = None

    def prompts(self) -> dict[int, Question]:
        return dict(enumerate(self.questions))

    def item_name(self, index: int) -> str:
        return self.items[index].place

    def content(self) -> object:
        return [item.key for item in self.items]

    def check_counts(self, outputs_by_item: Counter[int]) -> None:
        """Any number of replies will do."""

    def summarize(self, graded: Callable[[], Iterable[tuple[Output, Score]]], work: WorkDone) -> Summary:
        pairs = list(graded())
        outputs = [output for output, _ in pairs]
        scores = [score for _, score in pairs]
        if isinstance(self.scorer, UserFunction):
            scores = with_one_main_metric(scores, lambda index: self.item_name(outputs[index].item))
        settings = self.settings | self._scorer_settings(scores)
        similarity = _Similarity(self.items, outputs, self._similarity_names(), self.similarity.language)
        for position, values in similarity.values.items():
            if scores[position].metric == "rouge_l" and isinstance(self.scorer, BuiltInScorers):
                # The scorer does not know how --language splits words.
                scores[position] = scores[position]._replace(value=values["rouge_l"])
        metrics, groups = self._metrics(outputs, scores, similarity)
        details, notes = model_report(outputs, work) if self.questions else ({}, [])
        notes += [*self.notes, *self._scoring_notes(outputs, scores, work)]
        if similarity.comparison:
            settings |= similarity.comparison.described()
            notes += similarity.comparison.notes()
        result = Result(
            metrics, len(self.items), settings=settings, groups=groups, details=details, notes=notes
        )
        rows = (
            self._row(
                output, score, similarity.values.get(output.position, {}), settings.get("scorer_values", ())
            )
            for output, score in zip(outputs, scores, strict=True)
        )
        return Summary(result, rows, tables.QUESTION_COLUMNS)

    def _similarity_names(self) -> list[str]:
        """A user's function stands in for ROUGE-L too."""
        if isinstance(self.scorer, UserFunction):
            return list(self.similarity.names)
        return ["rouge_l", *self.similarity.names]

    def _scorer_settings(self, scores: Sequence[Score]) -> dict[str, Any]:
        if isinstance(self.scorer, BuiltInScorers):
            return {"scorers": sorted(set(self.scorer.names))}
        return {
            "scorers": [self.scorer.name],
            "scorer_source": self.scorer.source_key,
            "scorer_values": list(dict.fromkeys(name for score in scores for name in score.values)),
        }

    def _metrics(
        self, outputs: Sequence[Output], scores: Sequence[Score], similarity: _Similarity
    ) -> tuple[dict[str, Metric], dict[str, Scores]]:
        """Return the overall metrics, and each capability's if there are several."""
        scored = [ScoredItem(item, []) for item in self.items]
        for output, score in zip(outputs, scores, strict=True):
            scored[output.item].scores.append(score)
        unbounded = unbounded_metrics(scores) if isinstance(self.scorer, UserFunction) else set()
        groups = {}
        entries_by_group = []
        for category, indexes in indexes_by_name(item.category or "other" for item in self.items).items():
            entries = [scored[index] for index in indexes]
            metrics = item_metrics(entries, unbounded, keeps_partial=isinstance(self.scorer, UserFunction))
            groups[category] = Scores(metrics | similarity.metrics(indexes, self.seed), len(indexes))
            entries_by_group.append(entries)
        overall = suite_metrics(list(groups.values()))
        if len(groups) == 1:
            return overall, {}
        main_metrics = [main_metric(entries, unbounded) for entries in entries_by_group]
        return {"average": average(main_metrics)} | overall, groups

    def _scoring_notes(
        self, outputs: Sequence[Output], scores: Sequence[Score], work: WorkDone
    ) -> Iterator[str]:
        total = len(outputs)
        if cut_off := sum(map(_is_cut_off, outputs)):
            cause = "by --max-new-tokens or the model's window" if self.questions else "before their end"
            yield f"{cut_off} of {total} replies were cut off {cause}."
        if isinstance(self.scorer, UserFunction):
            yield f"Scored by {self.scorer.name}; {work.scored} scores are new."
            for name, count in Counter(name for score in scores for name in metric_values(score)).items():
                if count < total:
                    yield f"`{name}` is the mean of the {count} replies that the scorer gave it for."
            return
        counts = Counter(self.scorer.names)
        yield f"Scored by {', '.join(f'{name} ({count} items)' for name, count in counts.items())}."
        if unanswered := sum(score.prediction is None and not score.value for score in scores):
            yield f"{unanswered} of {total} replies gave no answer, and count as wrong."

    def _row(
        self, output: Output, score: Score, similarity: dict[str, Any], value_names: Sequence[str]
    ) -> ScoreRow:
        item = self.items[output.item]
        scorer = self.scorer.name if isinstance(self.scorer, UserFunction) else self.scorer.names[output.item]
        line = dict(item.fields_for(output))
        for name in value_names:  # an input field must not pass for a value that the scorer left out
            line.pop(name, None)
        if item.category:
            line["category"] = item.category
        if output.loglikelihoods:
            line["loglikelihoods"] = output.loglikelihoods
        else:
            line |= {"reply": output.text, "truncated": _is_cut_off(output)}
        line |= {"prediction": score.prediction, "score": float(score.value), "scorer": scorer}
        if score.metric not in ("accuracy", "score"):
            line[score.metric] = score.value
        if score.correct is not None:
            line["correct"] = score.correct
        if score.reason:
            line["reason"] = score.reason
        line |= {**score.values, **similarity, **loss_fields(output)}
        return ScoreRow(
            item=str(output.item + 1),
            item_key=item.key,
            sample=output.sample,
            prompt=_shown(item),
            completion=None if output.loglikelihoods else output.text,
            category=item.category or None,
            scorer=scorer,
            score=score,
            fields=line,
            extra_columns=(output.loglikelihoods or None,),
            line=line,
        )


class _Similarity:
    """Similarity metrics of the open answers. They are made for all at once, as some are no plain means."""

    def __init__(
        self, items: Sequence[Item], outputs: Sequence[Output], names: list[str], language: str | None
    ) -> None:
        compared = [output for output in outputs if names and items[output.item].references]
        self._pairs_by_item: dict[int, list[int]] = {}
        for pair, output in enumerate(compared):
            self._pairs_by_item.setdefault(output.item, []).append(pair)
        self.comparison = None
        self.values: dict[int, dict[str, Any]] = {}  # by an output's position
        if compared:
            pairs = [(final_reply(output.text) or "", *items[output.item].references) for output in compared]
            self.comparison = SimilarityScores(pairs, names, language)
            positions = (output.position for output in compared)
            self.values = dict(zip(positions, self.comparison.pair_values(), strict=True))

    def metrics(self, item_indexes: Sequence[int], seed: int) -> dict[str, Metric]:
        """The samples of one item are resampled together."""
        pairs = [(pair, index) for index in item_indexes for pair in self._pairs_by_item.get(index, ())]
        if not (self.comparison and pairs):
            return {}
        return self.comparison.metrics(seed, [pair for pair, _ in pairs], [index for _, index in pairs])


def _is_cut_off(output: Output) -> bool:
    return output.truncated or final_reply(output.text) is None


def _shown(item: Item) -> str:
    """Return the item as a report shows it, with its right answers ticked."""
    lines = [item.passage, item.question]
    for index, text in enumerate(item.choices):
        tick = " ✓" if index == item.right else ""
        lines.append(f"{ascii_uppercase[index]}. {text}{tick}")
    lines += [f"✓ {reference}" for reference in item.references]
    return "\n".join(filter(None, lines)) or item.id or item.place
