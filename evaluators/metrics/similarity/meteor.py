"""METEOR: words matched exactly, by stem and as synonyms, less a penalty for their order."""

from collections.abc import Callable, Iterable

from .porter import stem
from .wordnet import synonyms, synsets

_ALPHA, _BETA, _GAMMA = 0.9, 3, 0.5

Left = dict[int, str]  # the words that are not matched yet, by place
Keys = Callable[[str], Iterable[str]]


def meteor(prediction: list[str], reference: list[str]) -> float:
    """Two words are synonyms if their base forms share a sense."""
    return _score(prediction, reference, synsets, synsets)


def meteor_nltk(prediction: list[str], reference: list[str]) -> float:
    """nltk looks the stems up, and so misses every synonym that stemming shortens."""
    return _score(prediction, reference, lambda word: synonyms(stem(word)), lambda word: (stem(word),))


def _score(prediction: list[str], reference: list[str], own_keys: Keys, other_keys: Keys) -> float:
    own, other = (dict(enumerate(map(str.lower, words))) for words in (prediction, reference))
    matched: dict[int, int] = {}
    for key in (str, stem):
        _match_equal(own, other, key, matched)
    if own and other:
        _match_related(own, other, own_keys, other_keys, matched)
    if not matched:
        return 0.0
    chunks = sum([matched.get(at - 1) != place - 1 for at, place in matched.items()])
    mean = len(matched) / (_ALPHA * len(reference) + (1 - _ALPHA) * len(prediction))
    return mean * (1 - _GAMMA * (chunks / len(matched)) ** _BETA)


def _match_equal(own: Left, other: Left, key: Callable[[str], str], matched: dict[int, int]) -> None:
    """From the end, each word takes the last free one that it can, as in nltk."""
    places: dict[str, list[int]] = {}
    for place, name in zip(other, map(key, other.values()), strict=True):
        places.setdefault(name, []).append(place)
    for at, word in reversed(list(own.items())):
        if free := places.get(key(word)):
            matched[at] = place = free.pop()
            del own[at], other[place]


def _match_related(own: Left, other: Left, own_keys: Keys, other_keys: Keys, matched: dict[int, int]) -> None:
    places: dict[str, list[int]] = {}
    for place, word in other.items():
        for name in other_keys(word):
            places.setdefault(name, []).append(place)
    for at, word in reversed(own.items()):
        if names := [name for name in places.keys() & own_keys(word) if places[name]]:
            matched[at] = place = max(places[name][-1] for name in names)
            for name in other_keys(other[place]):
                places[name].remove(place)
