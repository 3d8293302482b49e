"""Serves a fake instrument on a loopback socket or a pseudo-terminal."""

import os
import re
import select
import socket
import threading
from contextlib import contextmanager, suppress


class FakeInstrument:
    """Base of fake instruments. It records every command, and an unknown command fails the test."""

    greeting = b""
    command_end = rb"\r?\n|\r"

    def __init__(self):
        self.received_commands = []
        self.unknown = []
        self.connections = 0
        self.unplugged = threading.Event()

    def reply(self, line):
        """Return the response to the command `line` as bytes, or None."""
        raise NotImplementedError

    def get_unsolicited_output(self):
        return b""

    def serve(self, descriptor, stop_event):
        partial_line = b""
        os.write(descriptor, self.greeting)
        while not (stop_event.is_set() or self.unplugged.is_set()):
            if select.select([descriptor], [], [], 0.01)[0]:
                data = os.read(descriptor, 4096)
                if not data:
                    return
                *lines, partial_line = re.split(self.command_end, partial_line + data)
                for line in filter(None, lines):
                    self.received_commands.append(line.decode())
                    _write_all(descriptor, self.reply(line.decode()) or b"")
            _write_all(descriptor, self.get_unsolicited_output())


def _write_all(descriptor, data):
    while data:
        data = data[os.write(descriptor, data) :]


@contextmanager
def _serve_in_thread(device, serve):
    stop_event = threading.Event()
    thread = threading.Thread(target=serve, args=(stop_event,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
    assert not device.unknown


@contextmanager
def serve_on_socket(device):
    """Serve `device` on loopback, one connection at a time, as real instruments do."""

    def serve(stop_event):
        while not stop_event.is_set():
            with suppress(OSError), server.accept()[0] as connection:
                device.connections += 1
                device.serve(connection.fileno(), stop_event)

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(0.02)
        device.address = f"127.0.0.1:{server.getsockname()[1]}"
        with _serve_in_thread(device, serve):
            yield device


@contextmanager
def serve_on_pty(device):
    import tty  # Windows has none, and can use the other fakes

    master_fd, slave_fd = os.openpty()
    tty.setraw(slave_fd)
    device.address = os.ttyname(slave_fd)
    device.terminal = slave_fd

    def serve(stop_event):
        device.serve(master_fd, stop_event)
        os.close(master_fd)

    with _serve_in_thread(device, serve):
        yield device
    os.close(slave_fd)
