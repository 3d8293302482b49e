"""A Watts Up? PRO's serial protocol, a Joulescope's driver, and a board's sensor files."""

import threading
import time

import numpy as np

from tests.fakes.wires import FakeInstrument


class FakeWattsUp(FakeInstrument):
    """`records` has each second's first three fields, or None for a second without output.

    The meter is unplugged after the last record.
    """

    command_end = rb"(?<=;)"

    def __init__(self, records):
        super().__init__()
        self.records = list(records)
        self.due_s = None

    def reply(self, line):
        if line == "#V,R,0;":
            return b"\0#v,-,8,1,65206,5,2,3,14,200612211910,0;\r\n"
        if line != "#L,W,3,E,,1;":
            self.unknown.append(line)
        self.due_s = time.monotonic() + 0.3

    def get_unsolicited_output(self):
        if not (self.due_s and time.monotonic() > self.due_s):
            return b""
        if not self.records:
            self.unplugged.set()
            return b""
        self.due_s += 1
        fields = self.records.pop(0)
        return f"#d,-,18,{fields},0,_,_,_,124,1191,97,_,_,_,100,_,_,600,124;\r\n".encode() if fields else b""


class FakeJoulescopeDriver:
    """A JS220 whose power signal differs from the product of its current and voltage signals.

    The signals arrive in messages of different lengths, and one voltage message is lost.
    """

    paths = ("u/js220/000415",)

    def __init__(self):
        self.settings = {}
        self.listeners = {}
        self.mode = None
        self.finalized = threading.Event()
        type(self).last = self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.finalize()

    def device_paths(self):
        return list(self.paths)

    def open(self, device_prefix, mode=None):
        self.mode = mode or "defaults"

    def close(self, device_prefix):
        assert not self.listeners

    def finalize(self):
        self.finalized.set()

    def subscribe(self, topic, flags, fn):
        self.listeners[topic] = fn

    def unsubscribe(self, topic, fn):
        assert self.listeners.pop(topic) is fn

    def publish(self, topic, value):
        setting = topic.removeprefix(f"{self.paths[0]}/")
        self.settings[setting] = value
        if setting == "s/p/ctrl" and value:
            threading.Thread(target=self._stream_samples, daemon=True).start()

    def _stream_samples(self):
        rate_hz = self.settings["h/fs"]
        started_s = time.perf_counter()
        decimation = 2_000_000 // rate_hz
        sent_counts = {"i": 0, "v": 30, "p": 70}
        while not self.finalized.wait(0.002):
            for signal, size, level in (("i", 500, 0.2), ("v", 700, 3.2), ("p", 300, 0.63)):
                topic = f"{self.paths[0]}/s/{signal}/!data"
                acquired_count = (time.perf_counter() - started_s) * rate_hz
                if acquired_count >= sent_counts[signal] + size and topic in self.listeners:
                    value = {
                        "sample_id": (2**33 + sent_counts[signal]) * decimation,
                        "sample_rate": 2_000_000,
                        "decimate_factor": decimation,
                    }
                    if (signal, sent_counts[signal]) != ("v", 30 + 7000):
                        self.listeners[topic](topic, value | {"data": np.full(size, level, np.float32)})
                    sent_counts[signal] += size


def write_sysfs(root, tree):
    """Write `tree`, which maps each directory to its files' values, in the kernel's documented format."""
    for directory, files in tree.items():
        (root / directory).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (root / directory / name).write_text(f"{value}\n")
    return root


def build_rapl_tree(zones, wrap=262143328850):
    return {
        f"class/powercap/intel-rapl{number}": {"name": name, "energy_uj": 1000, "max_energy_range_uj": wrap}
        for number, name in zones.items()
    }


def build_ina3221_tree(number, *rails):
    """Each rail is a label, millivolts and milliamperes."""
    files = {
        "name": "ina3221",
        "update_interval": 2,
        "in7_label": "sum of shunt voltages",
        "curr4_input": 9999,
    }
    for channel, (label, millivolts, milliamps) in enumerate(rails, 1):
        files |= {
            f"in{channel}_label": label,
            f"in{channel}_input": millivolts,
            f"curr{channel}_input": milliamps,
            f"in{channel + 3}_input": 40,
        }
    return {f"class/hwmon/hwmon{number}": files}


def build_battery_tree(status="Discharging", **values):
    return {
        "class/power_supply/BAT0": {"type": "Battery", "status": status} | values,
        "class/power_supply/AC": {"type": "Mains"},
        "class/power_supply/mouse": {
            "type": "Battery",
            "scope": "Device",
            "status": "Discharging",
            "power_now": 9,
        },
    }
