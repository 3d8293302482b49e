"""The observer of a job's runs: it reports status, stores output and enforces the time limit."""

import time

from powermemo_gui.core.units import format_elapsed_time
from powermemo_gui.experiment.campaign.runner import CampaignRunStarted, CoolDownProgress
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.events import (
    PHASE_TITLES,
    DeviceState,
    OutputReceived,
    RunEvent,
    RunObserver,
    RunProgress,
)
from powermemo_gui.lab.records import MAX_OUTPUT_BYTES
from powermemo_gui.lab.spec import JobSpec
from powermemo_gui.lab.worker.connection import RunnerConnection, RunnerMessage, StopReason
from powermemo_gui.lab.worker.spool import SpooledJob

# For copying files and building the daemon and the module, beside the bench's hooks and boot.
_PREPARE_TIMEOUT_S = 900
# For the sync pattern and a first answer after the script.
_SCRIPT_MARGIN_S = 5
_COLLECT_TIMEOUT_S = 300
_SCRIPT_PHASES = ("workload", "post-roll", "sync", "collect")
_TRUNCATION_NOTICE = b"\n[The rest of the output is in the run files.]\n"


class JobObserver(RunObserver):
    """`stop_reason` is why the job ends early, once that is known."""

    def __init__(
        self, connection: RunnerConnection, job: SpooledJob, spec: JobSpec, bench: Bench, is_timed: bool
    ) -> None:
        self._connection = connection
        self._job = job
        self._spec = spec
        self._is_timed = is_timed
        self._hook_timeout_s = bench.hooks.timeout_s if bench.build_devices().hooks else 0
        self._prepare_timeout_s = (
            _PREPARE_TIMEOUT_S + 2 * self._hook_timeout_s + (bench.supply.boot_s if bench.supply else 0)
        )
        self._limit_s = spec.time_limit_s or 0
        self._title = self._phase = self._status_suffix = self._last_status = ""
        self._run_start_s = self._script_start_s = time.monotonic()
        self._in_hook = False
        self._output_bytes = 0
        self.stop_reason: StopReason | None = None

    def start_run(self, started: CampaignRunStarted) -> None:
        self._title = f"{started.slot.title.capitalize()}: " if started.total > 1 else ""
        self._run_start_s = self._script_start_s = time.monotonic()
        self._connection.set_watchdog_timeout(self._prepare_timeout_s + self._spec.pre_roll_s)
        if started.total > 1:
            self._append_output(f"[{started.slot.title}]\n")

    def report_cooling(self, cooling: CoolDownProgress) -> None:
        self._phase = "rest"
        self._connection.set_watchdog_timeout(cooling.total_s)
        self.set_status(f"Cooling down, {cooling.elapsed_s:.0f} of {cooling.total_s:g} s")

    def set_status(self, status: str) -> None:
        if status != self._last_status:
            self._last_status = status
            self._connection.send_message(RunnerMessage.STATUS, status[:200])

    def emit_event(self, event: RunEvent) -> None:
        match event:
            case RunProgress(phase, elapsed_s, total_s):
                if phase != self._phase:
                    self._enter_phase(phase)
                clock = f", {_format_whole_seconds(elapsed_s)}" + (
                    f" of {_format_whole_seconds(total_s)}" if total_s else ""
                )
                self._report_phase(clock if phase in ("pre-roll", "boot", "workload", "post-roll") else "")
            case DeviceState("target", state, active=True) if state not in ("running the script", "idle"):
                self._status_suffix = f" ({state})"
                self._in_hook = state.endswith(" hook")
                self._report_phase("")
            # A hook's output may hold passwords, so it stays on this computer.
            case OutputReceived(text) if self._in_hook or self._phase not in _SCRIPT_PHASES:
                print(text, end="", flush=True)
            case OutputReceived(text):
                self._append_output(text)

    def is_stop_requested(self) -> bool:
        self.stop_reason = self.stop_reason or self._connection.poll_stop_reason() or self._check_timeouts()
        return bool(self.stop_reason)

    def _enter_phase(self, phase: str) -> None:
        self._phase = phase
        self._status_suffix = ""
        self._in_hook = False
        if phase == "workload":
            self._script_start_s = time.monotonic()
            self._connection.set_watchdog_timeout(self._limit_s + self._spec.post_roll_s + _SCRIPT_MARGIN_S)
        elif phase == "collect":
            self._connection.set_watchdog_timeout(self._get_remaining_script_s() + _COLLECT_TIMEOUT_S)
        elif phase == "restore":
            self._connection.set_watchdog_timeout(self._hook_timeout_s)

    def _get_remaining_script_s(self) -> float:
        deadline_s = self._script_start_s + self._limit_s + self._spec.post_roll_s + _SCRIPT_MARGIN_S
        return max(deadline_s - time.monotonic(), 0)

    def _check_timeouts(self) -> StopReason | None:
        """Return the timeout that has expired. While collecting, this is polled only if the link is down."""
        now_s = time.monotonic()
        limit = f"its time limit of {self._limit_s:g} s"
        if self._phase == "workload" and not self._is_timed and now_s - self._script_start_s > self._limit_s:
            return "timed-out", f"The script did not end within {limit}."
        if self._phase == "collect" and not self._get_remaining_script_s():
            return "timed-out", f"The board was not answering when the run reached {limit}."
        if self._phase in ("prepare", "arm") and now_s - self._run_start_s > self._prepare_timeout_s:
            return "timed-out", f"The bench was not ready within {self._prepare_timeout_s:g} s."
        return None

    def _report_phase(self, clock: str) -> None:
        title = next((text for phase, text in PHASE_TITLES.items() if phase == self._phase), "Preparing")
        self.set_status(f"{self._title}{title}{clock}{self._status_suffix}")

    def _append_output(self, text: str) -> None:
        remaining_bytes = MAX_OUTPUT_BYTES - self._output_bytes
        if remaining_bytes >= 0:
            data = text.encode(errors="replace")
            self._output_bytes += len(data)
            with self._job.output_path.open("ab") as file:
                file.write(data[:remaining_bytes])
                if len(data) > remaining_bytes:
                    file.write(_TRUNCATION_NOTICE)


def _format_whole_seconds(seconds: float) -> str:
    return format_elapsed_time(seconds).partition(".")[0]
