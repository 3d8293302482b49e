"""The virtual board's programs: a fictional smart camera and mail client. Every figure here is invented."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from random import Random

from powermemo_gui.virtual.steps import (
    DEFAULT_MIX,
    BlockMark,
    InstructionMix,
    Print,
    ReadSignal,
    SetPin,
    Sleep,
    Spawn,
    Steps,
    TransferData,
    Work,
)

_CHUNK_BYTES = 65_536
_MIN_FETCH_SIGNAL_DBM = -82


@dataclass(frozen=True)
class Program:
    power_w: float
    main: Callable[[Random, float], Steps]
    mix: InstructionMix = DEFAULT_MIX


def _jitter_duration(random: Random, seconds: float) -> float:
    return seconds * random.uniform(0.75, 1.25)


def _run_block(name: str, random: Random, seconds: float) -> Steps:
    yield from (BlockMark(name), Work(_jitter_duration(random, seconds)), BlockMark())


def _run_periodically(random: Random, work_s: float, period_s: float) -> Steps:
    while True:
        yield from (Sleep(_jitter_duration(random, period_s)), Work(_jitter_duration(random, work_s)))


def _run_camera(random: Random, power_w: float) -> Steps:
    yield Print("camera: streaming 1280x720\n")
    yield Spawn("camera-io", power_w, _run_periodically(random, 0.0004, 0.011), is_thread=True)
    while True:
        yield BlockMark("frame")
        yield from _run_block("capture", random, 0.002)
        yield from _run_block("denoise", random, 0.004)
        yield from (Work(0.0005), BlockMark(), Sleep(_jitter_duration(random, 0.027)))


def _run_encoder_worker(random: Random) -> Steps:
    while True:
        yield from (Sleep(_jitter_duration(random, 0.21)), BlockMark("encode"))
        yield from _run_block("motion search", random, 0.028)
        yield from _run_block("entropy coding", random, 0.011)
        yield from (Work(0.002), BlockMark())


def _run_encoder(random: Random, power_w: float) -> Steps:
    for index in range(2):
        yield Spawn(
            f"enc-worker-{index}", power_w, _run_encoder_worker(Random(random.random())), is_thread=True
        )
    yield from _run_periodically(random, 0.001, 0.1)


def _run_detector(random: Random, power_w: float) -> Steps:
    yield from _run_block("load model", random, 0.3)
    yield Print("detector: model loaded\n")
    while True:
        yield from (Sleep(_jitter_duration(random, 1.1)), BlockMark("inference"))
        for _ in range(6):
            yield from _run_block("convolution", random, 0.04)
        yield from _run_block("pick boxes", random, 0.02)
        yield from (BlockMark(), Print(f"detector: {random.randint(0, 4)} objects in view\n"))


def _run_uploader(random: Random, power_w: float) -> Steps:
    for clip in count(1):
        yield from (Sleep(_jitter_duration(random, 1.6)), BlockMark("upload"))
        yield from _run_block("encrypt", random, 0.06)
        yield BlockMark("send")
        for _ in range(16):
            yield from (Work(0.0006), TransferData(_CHUNK_BYTES, sent=True))
        yield from (BlockMark(), BlockMark(), Print(f"uploader: sent clip {clip} (1 MiB)\n"))


def _run_compressor(random: Random, power_w: float) -> Steps:
    while True:
        yield from _run_block("deflate", random, 0.05)


def _transfer_chunks(size_bytes: float, sent: bool) -> Steps:
    while size_bytes > 0:
        yield from (TransferData(int(min(size_bytes, _CHUNK_BYTES)), sent), Work(0.0006))
        size_bytes -= _CHUNK_BYTES


def _fetch_mail(random: Random, power_w: float) -> Steps:
    yield from (Print("mail: fetching 10 MB\n"), BlockMark("fetch"))
    yield from _transfer_chunks(10_000_000, sent=False)
    yield from (BlockMark(), Print("mail: done\n"))


def _fetch_mail_on_good_signal(random: Random, power_w: float) -> Steps:
    readings_dbm: list[float] = []
    yield from (BlockMark("wait for signal"), ReadSignal(readings_dbm.append))
    while readings_dbm.pop() <= _MIN_FETCH_SIGNAL_DBM:
        yield from (Sleep(1), Work(0.0003), ReadSignal(readings_dbm.append))
    yield BlockMark()
    yield from _fetch_mail(random, power_w)


PROGRAMS = {
    "camera": Program(0.55, _run_camera, InstructionMix(0.1, 0.45, 0.08)),
    "encoder": Program(1.2, _run_encoder, InstructionMix(0.05, 0.25, 0.12)),
    "detector": Program(1.5, _run_detector, InstructionMix(0.5, 0.15, 0.04)),
    "uploader": Program(0.4, _run_uploader),
    "compress": Program(0.9, _run_compressor, InstructionMix(0, 0.08, 0.22)),
    "mail": Program(0.4, _fetch_mail),
    "mail-aware": Program(0.4, _fetch_mail_on_good_signal),
    "iperf3": Program(0.4, lambda *_: _transfer_chunks(math.inf, sent=True)),
    "logger": Program(0.15, lambda random, _: _run_periodically(random, 0.0015, 0.1)),
}


def create_sync_pattern(random: Random, pause_s: float, duration_s: float) -> Spawn:
    def generate_pulses() -> Steps:
        yield Sleep(pause_s)
        remaining_s = duration_s - 0.02
        while remaining_s > 0:
            busy_s = random.uniform(0.002, 0.01)
            idle_s = random.uniform(0.002, 0.01)
            yield from (SetPin(True), Work(busy_s), SetPin(False), Sleep(idle_s))
            remaining_s -= busy_s + idle_s

    return Spawn("pmemo_client", 0.5, generate_pulses())


def create_system_tasks(random: Random) -> list[Spawn]:
    """Return the kernel threads that run with or without a script."""
    return [
        Spawn("kworker/0:1", 0.3, _run_periodically(Random(random.random()), 0.00012, 0.02)),
        Spawn("rcu_sched", 0.2, _run_periodically(Random(random.random()), 0.000012, 0.008)),
    ]
