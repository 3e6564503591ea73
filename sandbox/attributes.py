"""Sets the modes and times of files in the scratch folder, for a sample that asks; see jail/attributes.py."""

import errno
import os
import select
import socket
import stat
import time
from contextlib import suppress

from . import scratch
from .jail.protocol import ATTRIBUTE_REQUEST, SET_MODE


class AttributeSetter:
    """Serves one job. A request names an inode, not a path, so it can reach only the scratch folder."""

    def __init__(self, folder: int, control: socket.socket) -> None:
        self._folder = folder
        self._control = control
        self._requests, sample_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.sample_fd = sample_end.detach()  # for the caller to close
        self._requests.setblocking(False)
        self._poll = select.poll()
        for source in (control, self._requests):
            self._poll.register(source, select.POLLIN)

    def close(self) -> None:
        self._requests.close()

    def serve(self, seconds: float) -> bool:
        """Answer requests for that long, or until the job ends. Return whether it has ended."""
        deadline = time.monotonic() + seconds
        while (seconds_left := deadline - time.monotonic()) > 0:
            ready = dict(self._poll.poll(1000 * seconds_left))
            if self._control.fileno() in ready:
                return True
            if ready:
                self._answer()
        return False

    def _answer(self) -> None:
        with suppress(OSError):  # the sample has closed its end, or reads no answers
            request = self._requests.recv(ATTRIBUTE_REQUEST.size)
            if len(request) == ATTRIBUTE_REQUEST.size:
                error_number = self._change(*ATTRIBUTE_REQUEST.unpack(request))
                self._requests.send(bytes([error_number]))
                return
        self._poll.unregister(self._requests)

    def _change(self, device: int, inode: int, change: int, first: int, second: int) -> int:
        """Set the mode `first`, or the times `first` and `second`. Return 0, or an errno."""
        folder = os.fstat(self._folder)
        if (folder.st_dev, folder.st_ino) == (device, inode):
            return 0  # copytree into "." asks for this, but the folder outlasts the sample
        try:
            with scratch.opened(self._folder, device, inode) as fd:
                if stat.S_ISLNK(os.fstat(fd).st_mode):
                    return 0
                if change == SET_MODE:
                    os.chmod(f"/proc/self/fd/{fd}", first & 0o777)  # never set-user-ID
                else:
                    os.utime(f"/proc/self/fd/{fd}", ns=(first, second))
        except OSError:
            return errno.EPERM
        return 0
