"""The virtual board as the run sequence's target."""

from random import Random
from typing import Any, Literal

from powermemo_gui.core.clocks import HostClock
from powermemo_gui.devices.protocols import (
    SYNC_PATTERN_S,
    SYNC_PAUSE_S,
    SYNC_SETTLING_S,
    TargetUpdate,
    UserPrompt,
    Workload,
)
from powermemo_gui.virtual.board import SimulatedBoard, SimulatedThread
from powermemo_gui.virtual.programs import create_sync_pattern, create_system_tasks
from powermemo_gui.virtual.shell import compile_script

_LINK_LATENCY_S = 60e-6
_MAX_FILE_CHARACTERS = 1 << 16


class VirtualTarget:
    label = "Virtual board"
    address = None

    def __init__(self, board: SimulatedBoard, clock: HostClock, seed: int) -> None:
        self._board = board
        self._clock = clock
        self._program_random = Random(f"{seed} programs")
        self._link_random = Random(f"{seed} link")
        self._pattern_random = Random(f"{seed} pattern")
        self._shell: SimulatedThread | None = None
        self._was_killed = False

    def check_workload(self, workload: Workload) -> None:
        """The script is checked by `deploy`, which takes no time here."""

    def is_reachable(self, prompt: UserPrompt) -> None:
        return None

    def deploy(self, workload: Workload, prompt: UserPrompt) -> None:
        texts = {}
        for path in workload.files:
            with path.open(encoding="utf-8", errors="replace") as file:
                texts[path.name] = file.read(_MAX_FILE_CHARACTERS)
        self._script = compile_script(
            workload.script, texts, self._program_random, self._board.tracer.boot.cpus
        )

    def start_log(self) -> None:
        self._advance_to_now()
        self._board.tracer.start_log()
        for spawn in create_system_tasks(self._program_random):
            self._board.start_thread(spawn)

    @property
    def sync_signal(self) -> Literal["load", "pin"]:
        return "pin" if self._board.pin else "load"

    def emit_sync_pattern(self, closing: bool) -> None:
        self._advance_to_now()
        self._board.enable_truth_after(None if closing else SYNC_PATTERN_S + SYNC_SETTLING_S)
        self._board.start_thread(
            create_sync_pattern(self._pattern_random, SYNC_PAUSE_S if closing else 0.0, SYNC_PATTERN_S)
        )

    def schedule_workload(self) -> float:
        self._advance_to_now()
        self._board.truth.is_enabled = True  # even with no meter to have started it
        return 0.0

    def start_workload(self) -> None:
        self._advance_to_now()
        if counters := self._board.tracer.counters:
            counters.restart_periods()
        self._shell = self._board.start_thread(self._script)

    def poll(self) -> TargetUpdate:
        now_ns = self._advance_to_now()
        tracer = self._board.tracer
        output = "".join(self._board.output).encode()
        self._board.output = []
        probes = [
            (tracer.boot.clock, tracer.device_clock.probe(now_ns, _LINK_LATENCY_S, self._link_random))
            for _ in range(4)
        ]
        exit_status = self._shell.exit_status if self._shell and not self._was_killed else None
        exited = None
        if self._shell and exit_status is not None:
            exited = tracer.boot.clock, tracer.device_clock.read_ns(self._shell.exit_host_ns)
        return TargetUpdate([tracer.drain(now_ns)], output, probes, exit_status, exit_time=exited)

    def acknowledge_update(self, update: TargetUpdate) -> None:
        """The virtual board retains no log."""

    def stop_workload(self) -> None:
        self._advance_to_now()
        if self._shell:
            self._was_killed |= self._shell.exit_status is None
            self._board.kill_thread(self._shell)

    def stop_log(self, prompt: UserPrompt) -> TargetUpdate:
        self._advance_to_now()
        if counters := self._board.tracer.counters:
            counters.end_period()
        return self.poll()

    def get_metadata(self) -> dict[str, Any]:
        tracer = self._board.tracer
        return {
            "kernel": "simulated",
            "cpus": tracer.boot.cpus,
            "true_clock_drift_ppm": tracer.device_clock.drift_ppm,
            "truth": self._board.truth.get_rows(),
        } | ({"true_counts": tracer.counters.truth} if tracer.counters else {})

    def close(self) -> None:
        self.stop_workload()

    def _advance_to_now(self) -> int:
        now_ns = self._clock.now_ns()
        self._board.advance(now_ns)
        return now_ns
