"""What the operating system can enforce on the current process, for good."""

import ctypes
import gc
import mmap
import os
import struct
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# From linux/landlock.h and linux/prctl.h. The system calls have these numbers on every common architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE = _CONNECT_TCP = 1 << 1
_KNOWS_TCP = 4  # A version of Landlock.
# The rights that change files, by the version of Landlock that has them: remove and make, then move, then truncate.
_CHANGES = {1: _WRITE_FILE | sum(1 << bit for bit in range(4, 13)), 2: 1 << 13, 3: 1 << 14}
_LARGE_BYTES = 600 * 2**20
_survivors = 0  # Bytes, after the latest collection.


def limit_memory(megabytes: float) -> None:
    """Allow this much beyond what the process already holds, in memory and in any one file."""
    if sys.platform != "linux":
        return
    import resource

    allowed = int(megabytes * 2**20)
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    limits = {resource.RLIMIT_DATA: held + allowed, resource.RLIMIT_FSIZE: allowed, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with suppress(ValueError):  # A stricter limit is already in force.
            resource.setrlimit(kind, (limit, limit))


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def collect_if_large() -> None:
    """Each earlier run's data lie in cycles, and Python's collector counts objects, whatever their size.

    What survives one collection, as a large trace does, is no reason for another.
    """
    global _survivors
    if sys.platform != "linux":
        gc.collect()
    elif _resident_bytes() > max(_LARGE_BYTES, _survivors + _LARGE_BYTES // 2):
        gc.collect()
        _survivors = _resident_bytes()


def restrict(writable: Iterable[str], network: bool) -> bool:
    """Use Linux's Landlock, which also binds compiled libraries and other programs. False if there is none."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)

    def call(function: "ctypes._NamedFuncPointer", *args: int | bytes) -> int:
        return int(function(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)))

    version = call(libc.syscall, _CREATE_RULESET, 0, 0, _ASK_VERSION)
    if version < 1:
        return False
    changes = sum(rights for since, rights in _CHANGES.items() if since <= version)
    connections = 0 if network or version < _KNOWS_TCP else _CONNECT_TCP
    rules = call(libc.syscall, _CREATE_RULESET, struct.pack("=QQ", changes, connections), 16, 0)
    for path in filter(os.path.exists, writable):
        place = os.open(path, os.O_PATH)
        rights = changes if os.path.isdir(path) else _WRITE_FILE
        call(libc.syscall, _ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    call(libc.prctl, _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    restricted = call(libc.syscall, _RESTRICT_SELF, rules, 0) == 0
    os.close(rules)
    return restricted


def own_time(process: int | str = "self") -> float:
    """A clock that stands still while a process waits for a free core. Only Linux tells how long that has been."""
    try:
        with open(f"/proc/{process}/schedstat", "rb") as counters:
            return time.monotonic() - int(counters.read().split()[1]) / 1e9
    except (OSError, IndexError):
        return time.monotonic()
