"""ROUGE-L: the F1 of the longest common subsequence."""

from rapidfuzz.distance import LCSseq


def rouge_l(prediction: list[str], reference: list[str]) -> float:
    common = LCSseq.similarity(prediction, reference)
    return 2 * common / (len(prediction) + len(reference)) if common else 0.0
