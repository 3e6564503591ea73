"""Content keys: equal work has an equal key on any machine."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Return a 128-bit hex key of JSON-like values and of records, by their fields."""
    return hashlib.sha256(_encode(parts).encode()).hexdigest()[:32]


def text_key(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


_encode = json.JSONEncoder(sort_keys=True, default=vars).encode
