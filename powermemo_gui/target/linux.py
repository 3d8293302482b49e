"""A Linux board as the run sequence's target."""

import logging
import queue
import time
from typing import Any, Literal

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.devices.protocols import (
    SYNC_PATTERN_S,
    SYNC_PAUSE_S,
    TargetUpdate,
    UserPrompt,
    Workload,
    merge_updates,
)
from powermemo_gui.target.board import Board
from powermemo_gui.target.deploy import cpufreq
from powermemo_gui.target.deploy.compiler import BENCHMARKS, build_benchmarks
from powermemo_gui.target.deploy.counter_options import build_counter_options
from powermemo_gui.target.deploy.daemon import Daemon
from powermemo_gui.target.deploy.module import KernelModule, provide_module
from powermemo_gui.target.deploy.remote_directory import RemoteDirectory
from powermemo_gui.target.protocol.log_poller import LogPoller
from powermemo_gui.target.protocol.log_source import LogSource
from powermemo_gui.target.sensors.meter import FIRST_CLOCK, SensorMeter
from powermemo_gui.target.settings import LOCAL, TargetSettings
from powermemo_gui.target.transport.factory import select_transport
from powermemo_gui.target.transport.shell import Shell

logger = logging.getLogger(__name__)


# The module, perf and tracefs.
_RECORDER_COUNT = 3
# Delay before the pre-roll in quiet mode, for the board to become idle after the host disconnects.
_SETTLE_S = 1.0
# Delay for the radio to adapt to a scenario's first signal.
_SCENARIO_LEAD_S = 0.5


class LinuxTarget:
    """The `Target` for a Linux board. `meters_radio` is true if a measured rail feeds its Wi-Fi."""

    def __init__(
        self, settings: TargetSettings, meters_radio: bool, sensors: SensorMeter | None = None
    ) -> None:
        self._settings = settings
        self._meters_radio = meters_radio
        self._sensors = sensors
        self.label = "This computer" if settings.host == LOCAL else settings.host
        self.address = f"the target {settings.host.rpartition('@')[2]}"
        self._board: Board | None = None
        self._sources: list[LogSource] = []
        self._updates: queue.SimpleQueue[TargetUpdate] = queue.SimpleQueue()
        self._poller = LogPoller(settings, self._sources, self._updates.put, self._restart_daemon)
        self._mode = ""
        self._probe_shell: Shell | None = None

    def check_workload(self, workload: Workload) -> None:
        if self._settings.quiet and workload.duration_s is None:
            raise InputError("In quiet mode nothing tells the host when the script ends. Set a duration.")
        if (sysroot := self._settings.sysroot) and not sysroot.is_dir():
            raise InputError(f"The sysroot {sysroot} is not a directory. Correct it, or leave it out.")
        if self._settings.quiet and self._settings.counters:
            raise InputError("Reading counters keeps the target awake. Leave them out, or quiet mode.")
        if self._settings.quiet and self._sensors:
            raise InputError("Reading the target's own sensors keeps it awake. For quiet mode, use a meter.")

    def is_reachable(self, prompt: UserPrompt) -> bool | None:
        transport = select_transport(self._settings.host)
        if not transport.is_remote:
            return None
        if self._probe_shell is None:
            self._probe_shell = transport.create_shell(self._settings, prompt)
        return self._probe_shell.probe_server()

    def deploy(self, workload: Workload, prompt: UserPrompt) -> None:
        settings = self._settings
        self._workload = workload
        self._board = board = Board(settings, prompt)
        if self._sensors:
            self._sensors.discover_sensors(board)
        over_radio = bool(board.survey.radio and (self._meters_radio or workload.plays_scenario))
        deferred = settings.link == "radio" or (settings.link == "auto" and over_radio)
        if settings.quiet:
            self._mode = "quiet"
        else:
            self._mode = "deferred" if deferred else "live"
        logger.info("Deploying to %s in %s mode", settings.host, self._mode)
        self._start_daemon(board, workload)
        board.prompt = UserPrompt()  # STOP must not cancel the commands that end the run

    def start_log(self) -> None:
        self._sources[0].fetch_log()
        self._sources[0].probe_clock(thorough=True)
        if self._mode != "quiet":
            self._poller.start(is_live=self._mode == "live", is_timed=self._workload.duration_s is not None)

    @property
    def sync_signal(self) -> Literal["load", "pin"] | None:
        if self._settings.sync_gpio:
            return "pin"
        has_recorder = self._settings.recorder != "none" and len(self._recorder_errors) < _RECORDER_COUNT
        return "load" if has_recorder else None

    def emit_sync_pattern(self, closing: bool) -> None:
        if not closing:
            self._send_and_wait("pattern 0")
        elif not self._workload.duration_s:  # otherwise the run command includes it
            self._poller.queue_command(f"pattern {SYNC_PAUSE_S * 1e9:.0f}")

    def schedule_workload(self) -> float:
        if not (self._mode == "quiet" or self._workload.plays_scenario):
            return 0.0
        lead_s = _SETTLE_S if self._mode == "quiet" else _SCENARIO_LEAD_S
        self._send_and_wait(self._build_run_command(lead_s + self._workload.pre_roll_s))
        start_s = time.monotonic() + lead_s
        if self._mode == "quiet":
            self._sources[0].daemon.disconnect()
        return max(start_s - time.monotonic(), 0)

    def start_workload(self) -> None:
        self._poller.queue_command(self._build_run_command(0))

    def poll(self) -> TargetUpdate:
        update = merge_updates([self._updates.get() for _ in range(self._updates.qsize())])
        if self._sensors:
            self._sensors.add_readings(update.readings)
        return update

    def acknowledge_update(self, update: TargetUpdate) -> None:
        for segment in update.log:
            for source in self._sources:
                if (source.decoder.clock, source.stored_bytes) == (segment.clock, segment.offset):
                    source.stored_bytes += len(segment.data)

    def stop_workload(self) -> None:
        if "kill" not in self._poller.commands:
            self._poller.queue_command("kill")

    def stop_log(self, prompt: UserPrompt) -> TargetUpdate:
        self._poller.finish_log(prompt)
        return self.poll()

    def get_metadata(self) -> dict[str, Any]:
        if not (self._board and self._sources):
            return {"host": self._settings.host}
        survey = self._board.survey
        settings = self._settings
        source = self._sources[-1]
        governors = dict.fromkeys(settings.governor or policy.governor for policy in survey.policies)
        facts: dict[str, Any] = {
            "host": settings.host,
            "name": survey.name,
            "kernel": f"{survey.release} {survey.version}",
            "architecture": survey.architecture.name,
            "cpus": survey.cpus,
            "governor": ", ".join(governors) or None,
            "frequency_mhz": settings.frequency_mhz,
            "mode": self._mode,
            "wifi": self._board.wifi,
            "recorder": source.decoder.boot and source.decoder.boot.recorder,
            **{f"not_{name}": error for name, error in self._recorder_errors.items()},
            "daemon_cpu_s": sum(log_source.cpu_s for log_source in self._sources),
        }
        if not source.is_fully_stored:
            location = {
                "folder": source.daemon.directory.path,
                "clock": source.decoder.clock,
                "boot": source.boot_id,
            }
            facts["retained"] = location | {
                "settings": settings.model_dump(mode="json", exclude_defaults=True)
            }
            if self._sensors and len(self._sources) == 1:
                facts["retained"]["sensors"] = self._sensors.readings.to_json()
        return {key: value for key, value in facts.items() if value is not None}

    def close(self) -> None:
        """Disconnect. The target keeps a log that the run file lacks, unless the run never began."""
        self._poller.stop()
        source = self._sources[-1] if self._sources else None
        if source and (not source.fetched_bytes or source.is_fully_stored):
            try:
                source.daemon.quit()
            except DeviceError as error:
                logger.warning(
                    "Could not end the daemon in %s: %s", source.daemon.directory.path, type(error).__name__
                )
        if self._board:
            self._board.shell.close()
        if self._probe_shell:
            self._probe_shell.close()

    def _start_daemon(self, board: Board, workload: Workload) -> None:
        settings = self._settings
        cpufreq_writes = cpufreq.plan_writes(board.survey.policies, settings.governor, settings.frequency_mhz)
        if cpufreq_writes and not board.is_privileged:
            raise InputError(
                "Setting the governor or frequency needs root. Log in as root, or set sudo = true."
            )
        directory = RemoteDirectory.create(board)
        try:
            directory.upload_daemon()
            directory.upload_file("run.sh", workload.script.encode())
            if BENCHMARKS in workload.script:
                directory.upload_file(
                    f"bin/{BENCHMARKS}",
                    build_benchmarks(board.survey.architecture, board.prompt.report_state),
                )
            for file in workload.files:
                directory.upload_file(f"work/{file.name}", file)
            module = provide_module(directory) if settings.recorder in ("auto", "module") else KernelModule()
            board.prompt.report_state("starting the daemon")
            # A stream has one clock, so the sensors are not read after a restart.
            sensors = (
                self._sensors.readings.build_daemon_options() if self._sensors and not self._sources else []
            )
            daemon = Daemon(directory)
            self._recorder_errors = daemon.start(
                module,
                [
                    *sensors,
                    *self._build_general_options(),
                    *self._build_radio_options(board),
                    *build_counter_options(board),
                    *cpufreq_writes,
                ],
            )
        except BaseException:
            directory.discard()
            raise
        clock = FIRST_CLOCK + (f" after restart {len(self._sources)}" if self._sources else "")
        self._sources.append(LogSource(daemon, clock, board.survey.boot_id, self._updates.put))
        if len(self._recorder_errors) == _RECORDER_COUNT:
            causes = "; ".join(f"{name}: {error}" for name, error in self._recorder_errors.items())
            self._updates.put(
                TargetUpdate(notes=[f"The target cannot record processes. Fix any one recorder. {causes}."])
            )
        elif settings.module and "module" in self._recorder_errors:
            self._updates.put(
                TargetUpdate(notes=[f"The given module was not used: {self._recorder_errors['module']}."])
            )

    def _build_general_options(self) -> list[str]:
        settings = self._settings
        options = [f"wakeups={settings.wakeups:d}", f"pattern_ns={SYNC_PATTERN_S * 1e9:.0f}"]
        if settings.sync_gpio:
            options.append(f"sync_gpio={settings.sync_gpio}")
        if settings.stacks_hz:
            options.append(f"stacks_ns={1e9 / settings.stacks_hz:.0f}")
        return options

    def _build_radio_options(self, board: Board) -> list[str]:
        if not board.wifi:
            return []
        # A query may wake the radio's firmware, so queries are frequent only during a scenario.
        link_period_s = 0.25 if self._workload.plays_scenario else 2
        if self._mode == "quiet":
            link_period_s = 0
        return [
            f"radio={board.survey.wifis[board.wifi]}",
            f"link_ns={link_period_s * 1e9:.0f}",
            f"packets={self._settings.packets:d}",
        ]

    def _build_run_command(self, delay_s: float) -> str:
        """Return the `run` command.

        With it the target ends the script on time by itself, and does not time out on an absent host until
        the run is over.
        """
        duration_s = self._workload.duration_s or 0
        absence_s = delay_s + duration_s + self._workload.post_roll_s if self._mode != "live" else 0
        has_closing_pattern = duration_s and self._workload.sync and self.sync_signal
        pattern_s = duration_s + self._workload.post_roll_s + SYNC_PAUSE_S if has_closing_pattern else 0
        return "run " + " ".join(
            str(round(seconds * 1e9)) for seconds in (delay_s, duration_s, absence_s, pattern_s)
        )

    def _send_and_wait(self, command: str) -> None:
        if self._mode == "quiet":
            self._sources[0].daemon.send_request(command)
        else:
            self._poller.send_and_wait(command)

    def _restart_daemon(self, board: Board) -> None:
        board.survey = board.run_survey()
        self._start_daemon(board, Workload(""))
