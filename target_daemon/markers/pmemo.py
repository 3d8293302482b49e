"""PowerMemo markers for Python on Linux. Copy this file into your project.

    import pmemo

    with pmemo.block("encode"):  # or @pmemo.block("encode") on a function
        ...

Blocks nest, and belong to the calling thread, so one must not span an `await`. Names are cut at 104
bytes. A marker never waits for the recorder; outside a run it does nothing.
"""

import contextlib
import itertools
import os
import struct
import sys
import threading
import time

_BEGIN, _END = 9, 10
_REQUEST = struct.Struct("=I104s")
_CELL = struct.Struct("=QIII")
_NOTIFY_INTERVAL = 1024
_sent = itertools.count(1)


@contextlib.contextmanager
def block(name):
    _send_marker(_BEGIN, name)
    try:
        yield
    finally:
        _send_marker(_END, "")


def pause():
    """Stop the performance counters, until `resume`."""
    _send_command(b"p")


def resume():
    _send_command(b"r")


def _send_command(byte):
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            _write_pipe("/dev/shm/powermemo-sampling", byte)


def _send_marker(kind, name):
    if sys.platform != "linux":
        return
    request = _REQUEST.pack(kind, str(name).encode(errors="replace"))
    try:
        _send_to_module(request)
    except OSError:
        with contextlib.suppress(OSError):
            _send_to_daemon(request)


def _send_to_module(request):
    import fcntl

    write = 0x8000_0000 if os.uname().machine.startswith(("mips", "ppc")) else 0x4000_0000
    device = os.open("/dev/powermemo", os.O_WRONLY)
    try:
        fcntl.ioctl(device, write | len(request) << 16 | 0xB852, request)
    finally:
        os.close(device)


def _send_to_daemon(request):
    """Python has no atomic operations for the daemon's ring, so its cells go through a pipe."""
    now_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    _write_pipe("/dev/shm/powermemo-pipe", _CELL.pack(now_ns, 0, threading.get_native_id(), 0) + request)
    if next(_sent) % _NOTIFY_INTERVAL == 0:
        _write_pipe("/dev/shm/powermemo-bell", b"\0")


def _write_pipe(path, data):
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        os.write(pipe, data)
    finally:
        os.close(pipe)
