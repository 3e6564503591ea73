"""The semaphore under multiprocessing's locks, queues and `ThreadPool`.

The real one lives in /dev/shm, which a jail does not have. A sample is one process, so thread locks suffice.
"""

from _thread import get_ident

_RECURSIVE = 0


class SemLock:
    SEM_VALUE_MAX = (1 << 31) - 1

    def __init__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> None:
        import threading

        self.kind = kind
        self.maxvalue = maxvalue
        self.name = self.handle = None  # with no name, no process is started to clean up after it
        self._value = value
        self._changed = threading.Condition()
        self._owner = self._times_held = 0

    def acquire(self, block: bool = True, timeout: float | None = None, blocking: bool = True) -> bool:
        with self._changed:
            if not self._is_reentered():
                if not self._changed.wait_for(self._get_value, timeout if block and blocking else 0):
                    return False
                self._value -= 1
            self._owner = get_ident()
            self._times_held += 1
            return True

    def release(self) -> None:
        with self._changed:
            if self.kind == _RECURSIVE and not self._is_mine():
                raise AssertionError("attempt to release recursive lock not owned by thread")
            if self._value >= self.maxvalue:
                raise ValueError("semaphore or lock released too many times")
            self._times_held -= 1
            if not self._is_reentered():
                self._value += 1
                self._changed.notify()

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, *error: object) -> None:
        self.release()

    def _is_reentered(self) -> bool:
        return self.kind == _RECURSIVE and self._is_mine()

    # multiprocessing.synchronize calls these.

    def _is_mine(self) -> bool:
        return self._times_held > 0 and self._owner == get_ident()

    def _count(self) -> int:
        return self._times_held

    def _get_value(self) -> int:
        return self._value

    def _is_zero(self) -> bool:
        return self._value == 0
