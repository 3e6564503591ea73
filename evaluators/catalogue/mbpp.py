"""Google Research's MBPP and its sanitized subset, and evalplus's MBPP+."""

from functools import partial

from ...storage.downloads import download
from ...storage.reader import read_rows
from .entry import Entry, Splits

_GOOGLE = "https://github.com/google-research/google-research/raw/master/mbpp"
_TEST_IDS = range(11, 511)  # Google's files hold the other splits too
_ORIGINAL_SHA256 = "ccf64ceae9c5403bf50a044cb6d505bfd2a2963ee58338ba268fd65beab92a9f"
_SANITIZED_SHA256 = "ca95deaa9a01ef0a6f439f88bcf0dd3db3563d22f22aad6cae04ebb9a8d8c8e9"
_PLUS_URL = "https://github.com/evalplus/mbppplus_release/releases/download/v0.2.0/MbppPlus.jsonl.gz"
_PLUS_SHA256 = "b54e762755248ca411b523c917fa9f93c07b5ff2966bf60b3917b853926a3dad"


def _read_from_google(file_name: str, sha256: str) -> Splits:
    rows = list(read_rows(str(download(f"{_GOOGLE}/{file_name}", sha256))))
    return Splits(
        test=[row for row in rows if row.get("task_id") in _TEST_IDS],
        examples=[row for row in rows if row.get("task_id") not in _TEST_IDS],
    )


def _read_plus() -> Splits:
    return Splits(list(read_rows(str(download(_PLUS_URL, _PLUS_SHA256)))))


ORIGINAL = Entry("code", partial(_read_from_google, "mbpp.jsonl", _ORIGINAL_SHA256))
SANITIZED = Entry("code", partial(_read_from_google, "sanitized-mbpp.json", _SANITIZED_SHA256))
PLUS = Entry("code", _read_plus)
