"""METEOR: words matched exactly, by stem and as synonyms, less a penalty for their order."""

from collections.abc import Callable, Iterable

from .porter import stem
from .wordnet import synonyms, synsets

# nltk's defaults.
_ALPHA = 0.9  # the weight of recall against precision
_BETA = 3  # the exponent of the fragmentation penalty
_GAMMA = 0.5  # the largest penalty

Unmatched = dict[int, str]  # the words that are not matched yet, by position
Alignment = dict[int, int]  # the position in the reference of each matched position in the prediction
Keys = Callable[[str], Iterable[str]]  # two words are synonyms if they have a key in common


def meteor(prediction: list[str], reference: list[str]) -> float:
    """Two words are synonyms if their base forms share a sense."""
    return _score(prediction, reference, synsets, synsets)


def meteor_nltk(prediction: list[str], reference: list[str]) -> float:
    """nltk looks the stems up, and so misses every synonym that stemming shortens."""
    return _score(prediction, reference, lambda word: synonyms(stem(word)), lambda word: (stem(word),))


def _score(prediction: list[str], reference: list[str], predicted_keys: Keys, expected_keys: Keys) -> float:
    predicted = dict(enumerate(map(str.lower, prediction)))
    expected = dict(enumerate(map(str.lower, reference)))
    alignment: Alignment = {}
    _match_equal(predicted, expected, str, alignment)
    _match_equal(predicted, expected, stem, alignment)
    if predicted and expected:
        _match_synonyms(predicted, expected, predicted_keys, expected_keys, alignment)
    if not alignment:
        return 0.0
    # A chunk is a run of words that are adjacent in both texts.
    chunks = sum([alignment.get(position - 1) != target - 1 for position, target in alignment.items()])
    f_mean = len(alignment) / (_ALPHA * len(reference) + (1 - _ALPHA) * len(prediction))
    penalty = _GAMMA * (chunks / len(alignment)) ** _BETA
    return f_mean * (1 - penalty)


def _match_equal(
    predicted: Unmatched, expected: Unmatched, key: Callable[[str], str], alignment: Alignment
) -> None:
    """Move words with equal keys to the alignment. As in nltk, both texts are searched from the end."""
    targets: dict[str, list[int]] = {}
    for target, word_key in zip(expected, map(key, expected.values()), strict=True):
        targets.setdefault(word_key, []).append(target)
    for position, word in reversed(list(predicted.items())):
        if free_targets := targets.get(key(word)):
            target = free_targets.pop()
            alignment[position] = target
            del predicted[position], expected[target]


def _match_synonyms(
    predicted: Unmatched, expected: Unmatched, predicted_keys: Keys, expected_keys: Keys, alignment: Alignment
) -> None:
    targets: dict[str, list[int]] = {}
    for target, word in expected.items():
        for key in expected_keys(word):
            targets.setdefault(key, []).append(target)
    for position, word in reversed(predicted.items()):
        shared_keys = [key for key in targets.keys() & predicted_keys(word) if targets[key]]
        if shared_keys:
            target = max(targets[key][-1] for key in shared_keys)
            alignment[position] = target
            for key in expected_keys(expected[target]):
                targets[key].remove(target)
