"""Runs a job or campaign in a child process, so that a frozen or crashed window loses no data."""

import logging
import multiprocessing
import queue
import threading
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from powermemo_gui.core.errors import Cancelled, InputError, PowerMemoError, format_error
from powermemo_gui.core.logs import LogSettings, configure_child_logging, get_log_settings, register_secret
from powermemo_gui.experiment.campaign.runner import (
    Campaign,
    CampaignRunStarted,
    CampaignUpdate,
    CoolDownProgress,
)
from powermemo_gui.experiment.events import (
    Attenuation,
    LivePlotUpdate,
    OutputReceived,
    RunEvent,
    RunObserver,
    RunProgress,
    ScenarioProgress,
    TopProcessesUpdate,
)
from powermemo_gui.experiment.job import Job
from powermemo_gui.experiment.stopping import stop_on_signals

logger = logging.getLogger(__name__)

_MAX_QUEUED_EVENTS = 10_000
# These are dropped while the queue is full. The run file still has their data.
_DROPPABLE_EVENTS = (
    LivePlotUpdate,
    RunProgress,
    OutputReceived,
    TopProcessesUpdate,
    ScenarioProgress,
    CoolDownProgress,
)


@dataclass(frozen=True)
class PromptRequest:
    """A prompt for the user. The reply is a password or None if `request_password`, and otherwise a bool."""

    text: str
    secret: bool = False


@dataclass(frozen=True)
class RecordingEnded:
    """The last message. `error_message` is empty if the run completed or was stopped."""

    error_message: str
    recorded: bool
    killed: bool = False


@dataclass(frozen=True)
class _Reply:
    """The parent's reply to a `PromptRequest`. It may be a password."""

    value: bool | str | None = field(repr=False)


@dataclass(frozen=True)
class _StopCommand:
    """The parent's request to stop the run."""


_ChildMessage = RunEvent | CampaignUpdate | PromptRequest | RecordingEnded


def _is_recording_status(message: object) -> bool:
    return isinstance(message, RunProgress) and message.phase != "prepare"


class Recorder:
    """The parent's handle on the recording process, which runs to its planned end if the parent dies.

    During a campaign, `job` is the job that is being recorded.
    """

    def __init__(self, job: Job | Campaign) -> None:
        context = multiprocessing.get_context("spawn")
        self.job = job
        self._connection, child_connection = context.Pipe()
        self.process = context.Process(
            target=_run_child, args=(job, child_connection, get_log_settings()), name="PowerMemo recorder"
        )
        self.process.start()
        logger.info("Started recorder process %s for %s", self.process.pid, job.path)
        child_connection.close()
        self._has_ended = False
        self._has_recorded = False

    def receive_messages(self) -> Iterator[_ChildMessage]:
        """Yield the messages that have arrived, without blocking."""
        try:
            while not self._has_ended and self._connection.poll():
                message = self._connection.recv()
                self._has_ended = isinstance(message, RecordingEnded)
                if isinstance(message, CampaignRunStarted):
                    self.job = message.job
                    self._has_recorded = False
                self._has_recorded |= _is_recording_status(message)
                yield message
        except (EOFError, OSError) as error:
            logger.warning("Recorder process %s exited without a result: %r", self.process.pid, error)
            self._has_ended = True
            yield RecordingEnded("The recording process was killed.", self._has_recorded, killed=True)

    def stop(self) -> None:
        self._send(_StopCommand())

    def wait_for_message(self, timeout_s: float) -> None:
        """Block until a message is available, or for `timeout_s`."""
        try:
            self._connection.poll(timeout_s)
        except OSError as error:  # `receive_messages` reports a child that has exited
            logger.debug("Cannot poll the recorder process: %r", error)

    def send_command(self, command: Attenuation) -> None:
        """Request an attenuation during the run."""
        self._send(command)

    def send_reply(self, reply: bool | str | None) -> None:
        """Reply to the pending `PromptRequest`."""
        self._send(_Reply(reply))

    def _send(self, message: Attenuation | _Reply | _StopCommand) -> None:
        try:
            self._connection.send(message)
        except OSError as error:  # `receive_messages` reports a child that has exited
            logger.debug("Cannot send to the recorder process: %r", error)


class _PipeObserver(RunObserver):
    """Forwards events to the parent from a thread, since the pipe blocks while the parent is not reading."""

    needs_live_plots = True
    needs_live_tables = True

    def __init__(self, connection: Any, stop_requested: threading.Event) -> None:
        self.has_recorded = False
        self._connection = connection
        self._stop_requested = stop_requested
        self._is_disconnected = False
        self._send_queue: queue.Queue[_ChildMessage] = queue.Queue()
        self._commands: list[Attenuation] = []
        self._sender = threading.Thread(target=self._send_messages)
        self._sender.start()

    def emit_event(self, event: RunEvent | CampaignUpdate) -> None:
        self.has_recorded |= _is_recording_status(event)
        if self._send_queue.qsize() < _MAX_QUEUED_EVENTS or not isinstance(event, _DROPPABLE_EVENTS):
            self._send_queue.put(event)

    def confirm(self, question: str) -> bool:
        return self._request_reply(PromptRequest(question)) is True

    def request_password(self, prompt: str) -> str | None:
        password = self._request_reply(PromptRequest(prompt, secret=True))
        if isinstance(password, str):
            register_secret(password)
        return password

    def is_stop_requested(self) -> bool:
        try:
            while self._connection.poll():
                message = self._connection.recv()
                if isinstance(message, Attenuation):
                    self._commands.append(message)
                elif isinstance(message, _StopCommand):
                    self._stop_requested.set()
        except (EOFError, OSError) as error:
            self._log_disconnection(error)
        return self._stop_requested.is_set()

    def take_commands(self) -> Sequence[Attenuation]:
        newest_commands = {command.attenuator: command for command in self._commands}
        self._commands = []
        return list(newest_commands.values())

    def send_result(self, result: RecordingEnded) -> None:
        """Queue the last message, and block until all have been sent."""
        self._send_queue.put(result)
        self._sender.join()

    def _request_reply(self, question: PromptRequest) -> Any:
        """Return the parent's reply. Raise `Cancelled` if it requests a stop or has exited."""
        self._send_queue.put(question)
        try:
            while isinstance(message := self._connection.recv(), Attenuation):
                self._commands.append(message)
            if isinstance(message, _Reply):
                return message.value
        except (EOFError, OSError) as error:
            self._log_disconnection(error)
        raise Cancelled

    def _send_messages(self) -> None:
        message = None
        while not isinstance(message, RecordingEnded):
            message = self._send_queue.get()
            try:
                self._connection.send(message)
            except OSError as error:
                self._log_disconnection(error)

    def _log_disconnection(self, error: Exception) -> None:
        if not self._is_disconnected:
            self._is_disconnected = True
            logger.info("The parent process has closed its pipe: %r", error)


def _run_child(job: Job | Campaign, connection: Any, log_settings: LogSettings | None) -> None:
    """The entry point of the recording process."""
    configure_child_logging(log_settings)
    with stop_on_signals() as stop_requested:
        observer = _PipeObserver(connection, stop_requested)
        try:
            if isinstance(job, Job):
                error_message = job.run(observer).message
            else:
                error_message = job.run(observer, observer.emit_event).problem
        except Cancelled:
            logger.info("Cancelled before recording began")
            error_message = ""
        except (PowerMemoError, OSError) as error:
            error_message = format_error(error)
            # The message of an `InputError` may quote a bench file, and so a hook.
            reason = "invalid input" if isinstance(error, InputError) else error_message
            logger.info("The recording failed: %s", reason)
        except Exception as error:
            logger.exception("Internal error in the recorder process")
            traceback.print_exc()
            error_message = f"The recording hit a fault in PowerMemo itself: {error!r}. Please report it."
        observer.send_result(RecordingEnded(error_message, recorded=observer.has_recorded))
