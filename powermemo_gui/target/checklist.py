"""Checks what a board supports, with a fix for each gap. It deploys as a run does, and then cleans up."""

import logging
from collections.abc import Iterator
from contextlib import closing

from powermemo_gui.core.errors import Cancelled, PowerMemoError
from powermemo_gui.core.table import Column, Table
from powermemo_gui.core.units import format_si
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.target.board import Board
from powermemo_gui.target.deploy import cpufreq
from powermemo_gui.target.deploy.daemon import Daemon
from powermemo_gui.target.deploy.module import provide_module
from powermemo_gui.target.deploy.remote_directory import RemoteDirectory
from powermemo_gui.target.settings import TargetSettings

logger = logging.getLogger(__name__)


OK = "ok"
MISSING = "missing"
WARNING = "warning"
FAILED = "failed"
COLUMNS = (
    Column("check", "Check", str),
    Column("status", "Status", str),
    Column("detail", "Detail or fix", str),
)
_RECORDER_TITLES = {"module": "Kernel module", "perf": "Perf events", "tracefs": "Tracefs"}
_PROBE_COUNT = 50

CheckRow = tuple[str, str, str]


def check_target(settings: TargetSettings, prompt: UserPrompt) -> Table:
    """Return one row per check. The status is `missing` if a run can do without it, else `failed`."""
    rows: list[CheckRow] = []
    step = "Connection"
    try:
        board = Board(settings, prompt)
        with closing(board.shell):
            rows += _check_board(board)
            step = "Daemon"
            rows += _check_daemon(RemoteDirectory.create(board))
    except Cancelled:
        raise
    except PowerMemoError as error:
        logger.debug("The target check stopped at the step %s: %s", step, type(error).__name__)
        rows.append((step, FAILED, str(error)))
    return Table("checks", COLUMNS, tuple(rows))


def _check_board(board: Board) -> Iterator[CheckRow]:
    survey = board.survey
    settings = board.settings
    system = f"Linux {survey.release} on {survey.architecture.name}, {survey.cpus} CPUs"
    yield "Connection", OK, f"{survey.name}: {system}"
    if board.is_privileged:
        yield (
            "Root",
            OK,
            "Logged in as root" if survey.is_root else "Through sudo; the script runs as the login",
        )
    else:
        fix = "Log in as root, or allow this user to sudo" if board.is_remote else "Turn sudo on"
        yield "Root", MISSING, f"{fix}. The module, tracefs and CPU frequency need it."
    if survey.radio and settings.link != "wired":
        yield (
            "Control link",
            MISSING,
            f"SSH may run over {survey.radio}. While that radio is measured, activity is fetched after the "
            "run. Connect by Ethernet or USB to see it live.",
        )
    else:
        yield "Control link", OK, f"Over {survey.interface or 'no network'}, so it does not disturb the radio"
    if not board.wifi:
        yield (
            "Wi-Fi",
            MISSING,
            "It has no Wi-Fi interface, so runs get no signal or packets. Load its driver.",
        )
    elif board.is_privileged:
        yield "Wi-Fi", OK, f"Signal and packets of {board.wifi}. Without the module, airtime is estimated"
    else:
        yield "Wi-Fi", MISSING, f"Runs get the signal of {board.wifi}. Its packets need root."
    try:
        cpufreq.plan_writes(survey.policies, settings.governor, settings.frequency_mhz)
    except PowerMemoError as error:
        yield "CPU frequency", FAILED, str(error)
        return
    policy_summaries = dict.fromkeys(
        f"{', '.join(policy.governors)}; {policy.frequencies}" for policy in survey.policies
    )
    if policy_summaries:
        yield "CPU frequency", OK, ". ".join(policy_summaries)
    else:
        yield (
            "CPU frequency",
            MISSING,
            "It cannot be set. That needs CONFIG_CPU_FREQ and a driver for the board.",
        )


def _check_daemon(directory: RemoteDirectory) -> Iterator[CheckRow]:
    daemon = Daemon(directory)
    requested = directory.board.settings.recorder
    try:
        directory.upload_daemon()
        module = provide_module(directory)
        directory.board.prompt.report_state("trying the recorders")
        statuses = daemon.check_recorders(module)
        daemon.start_salvage()
    except BaseException:
        directory.discard()
        raise
    try:
        probes = [daemon.send_request().probe for _ in range(_PROBE_COUNT)]
    finally:
        daemon.quit()
    yield "Daemon", OK, f"Runs from {directory.path.rpartition('/')[0]}"
    working = [name for name, status in statuses.items() if status == "ok"]
    selected = working[0] if requested == "auto" and working else requested
    for name, status in statuses.items():
        if name in working:
            yield _RECORDER_TITLES[name], OK, "Works, and runs will use it" if name == selected else "Works"
        else:
            yield (
                _RECORDER_TITLES[name],
                FAILED if name == requested else MISSING,
                f"{status[0].upper()}{status[1:]}.",
            )
    if not working:
        yield "Processes", MISSING, "Runs get power and code blocks only. Fix any one of the three above."
    round_trip_ns = min(probe.after_host_ns - probe.before_host_ns for probe in probes)
    yield "Clock", OK, f"Can be tied to this computer's within {format_si(round_trip_ns / 2e9, 's', 2)}"
