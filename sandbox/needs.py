"""Guesses from the words in a piece of code which of the jail's adaptations it needs."""

from .jail.protocol import FILE_ATTRIBUTES, LOCKS, PLAIN_SUM, SOURCE_FILE, STREAM_PATHS

_KEYWORDS = {
    FILE_ATTRIBUTES: (
        "shutil",
        "tarfile",
        "chmod",
        "chown",
        "utime",
        "touch",
        "truncate",
        "preserve_metadata",
    ),
    LOCKS: ("multiprocessing",),
    PLAIN_SUM: ("sum",),
    SOURCE_FILE: ("__file__", "inspect"),
    STREAM_PATHS: ("/dev", "/proc/self/fd"),
}


def adaptations_for(code: str, is_published: bool) -> set[str]:
    needed = {name for name, keywords in _KEYWORDS.items() for keyword in keywords if keyword in code}
    return needed if is_published else needed - {PLAIN_SUM}
