"""Confine files, network and IPC with unprivileged namespaces."""

import os

from . import kernel

# Flags of unshare(2).
_NEW_MOUNT = 0x20000
_NEW_IPC = 0x8000000
_NEW_USER = 0x10000000
_NEW_NETWORK = 0x40000000
# Flags of mount(2).
_READ_ONLY = 1
_REMOUNT = 0x20
_BIND = 0x1000
_RECURSIVE = 0x4000
_PRIVATE = 0x40000
# A remount has to repeat these flags of the host's mount. statvfs and mount number them alike.
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC


def confine(visible: list[str], hidden: list[str], scratch: str, scratch_bytes: int) -> None:
    """Move into a read-only root that holds `visible` without `hidden`, and a `scratch` in memory."""
    user, group = os.geteuid(), os.getegid()
    kernel.call("unshare", _NEW_USER | _NEW_MOUNT | _NEW_NETWORK | _NEW_IPC)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _mount("none", "/", _RECURSIVE | _PRIVATE)
    root = scratch  # only a mount point: this namespace never writes to the host's folder
    _mount("tmpfs", root, 0, "size=1m")
    for path in sorted({*visible, *hidden, os.devnull}):  # a folder sorts before its contents
        target = root + path
        if path in hidden:
            if os.path.isdir(target):
                _mount("tmpfs", target, 0, "size=1m")
        elif not os.path.exists(target):
            _bind(path, target)
    os.makedirs(root + scratch)
    _mount("tmpfs", root + scratch, 0, f"size={scratch_bytes},nr_inodes=4096,mode=700")
    for path in ("", *hidden):
        if os.path.ismount(root + path):
            _remount_read_only(root + path)
    os.chroot(root)


def _bind(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.islink(target):  # in a folder that is bound already, and leading out of the jail
        return
    if os.path.isdir(source):
        os.mkdir(target)
    else:
        os.close(os.open(target, os.O_CREAT | os.O_WRONLY))
    _mount(source, target, _BIND | _RECURSIVE)
    _remount_read_only(target)


def _remount_read_only(target: str) -> None:
    locked_flags = os.statvfs(target).f_flag & _LOCKED_FLAGS
    _mount("none", target, _REMOUNT | _BIND | _READ_ONLY | locked_flags)


def _mount(source: str, target: str, flags: int, options: str = "") -> None:
    kind = b"tmpfs" if options else None
    paths = os.fsencode(source), os.fsencode(target)
    kernel.call("mount", *paths, kind, flags, options.encode() or None, label=f"mount {source}")
