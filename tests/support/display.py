import ctypes
import os
import subprocess
from contextlib import contextmanager


@contextmanager
def virtual_display(size="1366x768"):
    """Start Xvfb, and yield the environment variables that point Qt at it.

    Xvfb exits after its last client does, because Qt aborts if the server exits first.
    """
    read_fd, write_fd = os.pipe()
    command = [
        "Xvfb",
        "-displayfd",
        str(write_fd),
        "-screen",
        "0",
        f"{size}x24",
        "-nolisten",
        "tcp",
        "-terminate",
    ]
    subprocess.Popen(command, pass_fds=[write_fd], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    os.close(write_fd)
    with os.fdopen(read_fd) as pipe:
        display_number = pipe.readline().strip()
    name = f":{display_number}"
    xlib = ctypes.CDLL("libX11.so.6")
    xlib.XOpenDisplay.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xlib.XOpenDisplay(name.encode()))
    try:
        yield {"DISPLAY": name, "QT_QPA_PLATFORM": "xcb"}
    finally:
        xlib.XCloseDisplay(connection)
