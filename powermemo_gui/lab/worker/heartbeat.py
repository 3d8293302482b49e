"""Heartbeats: the worker's liveness, and its job's status and output, sent to the server."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from powermemo_gui.core.errors import PowerMemoError
from powermemo_gui.lab.link import HttpSession, RequestRefusedError, ServerUnreachableError
from powermemo_gui.lab.records import BenchInfo
from powermemo_gui.lab.worker.connection import StopReason
from powermemo_gui.lab.worker.spool import HTTP_GONE, SpooledJob

logger = logging.getLogger(__name__)


_HEARTBEAT_INTERVAL_S = 0.2
_MAX_OUTPUT_CHUNK_BYTES = 1 << 18
_ABANDONED: StopReason = "interrupted", "The server had given the job up."


@dataclass
class ActiveJobState:
    """The current job. The server has stored `acknowledged_bytes` of its output."""

    job: SpooledJob
    get_status: Callable[[], str]
    stop_reason: StopReason | None = None
    acknowledged_bytes: int = 0


class HeartbeatSender:
    """Sends from its own thread, so that neither a long upload nor a hung run delays a heartbeat."""

    def __init__(
        self,
        session: HttpSession,
        timeout_s: float,
        on_refused: Callable[[PowerMemoError], object],
        print_message: Callable[[str], object],
    ) -> None:
        self._session = session
        self._on_refused = on_refused
        self._print_message = print_message
        self._registration_interval_s = min(timeout_s / 4, 2)
        self.info: BenchInfo | None = None
        self.active_job: ActiveJobState | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._send_heartbeats, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        try:
            self._session.send_request("DELETE", "/worker/bench")
        except PowerMemoError as error:
            logger.warning("Cannot unregister the worker: %s", error)

    def _send_heartbeats(self) -> None:
        next_registration_s = 0.0
        is_unreachable = False
        while not self._closing.wait(_HEARTBEAT_INTERVAL_S):
            try:
                if active_job := self.active_job:
                    self._send_job_heartbeat(active_job)
                if self.info and time.monotonic() >= next_registration_s:
                    self._session.send_request(
                        "PUT", "/worker/bench", data=self.info.model_dump_json().encode()
                    )
                    next_registration_s = time.monotonic() + self._registration_interval_s
                    if is_unreachable:
                        self._print_message("The server answers again.")
                    is_unreachable = False
            except ServerUnreachableError as error:
                if not is_unreachable:
                    self._print_message(f"{error} The worker carries on, and keeps its results.")
                next_registration_s = 0.0
                is_unreachable = True
            except PowerMemoError as error:
                self._on_refused(error)
                return

    def _send_job_heartbeat(self, active_job: ActiveJobState) -> None:
        output = b""
        try:
            with active_job.job.output_path.open("rb") as file:
                file.seek(active_job.acknowledged_bytes)
                output = file.read(_MAX_OUTPUT_CHUNK_BYTES)
        except FileNotFoundError:
            pass  # the job has no output yet
        except OSError as error:
            logger.debug("Cannot read the job's output: %s", error)
        parameters = {"status": active_job.get_status(), "offset": active_job.acknowledged_bytes}
        try:
            reply = self._session.send_request(
                "POST", f"{active_job.job.route}/beat", params=parameters, data=output
            ).json()
        except RequestRefusedError as refusal:
            if refusal.status != HTTP_GONE:
                raise
            reply = {"stop": "interrupted", "offset": active_job.acknowledged_bytes}
        active_job.acknowledged_bytes = reply["offset"]
        if reply["stop"]:
            active_job.stop_reason = ("cancelled", "") if reply["stop"] == "cancelled" else _ABANDONED
