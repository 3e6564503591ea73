"""The corpus that a command's settings name."""

from itertools import islice
from typing import TYPE_CHECKING

from ..schemas.errors import InputError
from ..storage import items
from ..storage.corpus import Corpus

if TYPE_CHECKING:
    from ..schemas.settings.data import PruneSettings
    from ..schemas.settings.scoring import PerplexitySettings


def find_corpus(settings: PerplexitySettings | PruneSettings) -> Corpus:
    """Refuse, before any work, a corpus with no text or one that `--items` would overwrite."""
    corpus = Corpus.find(settings.corpus, settings.field, settings.split, settings.encoding)
    items.check_target(settings.items, *corpus.files)
    if not any(document.text for document in islice(corpus, settings.limit)):
        raise InputError(f"{settings.corpus} holds no text")
    return corpus
