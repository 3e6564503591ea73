"""Which of the jail's adaptations a piece of code may need, judged by the words in it."""

from .jail.wire import FILE_ATTRIBUTES, LOCKS, PLAIN_SUM, SOURCE_FILE, STREAM_PATHS

_SIGNS = {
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
    needed = {name for name, signs in _SIGNS.items() for sign in signs if sign in code}
    return needed if is_published else needed - {PLAIN_SUM}
