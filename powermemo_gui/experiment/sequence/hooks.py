"""A bench's shell hooks. Only a run starts them, and a run file never stores them."""

import codecs
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from powermemo_gui.core.errors import Cancelled, DeviceError
from powermemo_gui.devices.protocols import Hook
from powermemo_gui.experiment.events import OutputReceived, RunObserver

logger = logging.getLogger(__name__)


class Hooks:
    """Runs hooks. Their commands and output may hold passwords, so neither is stored or logged."""

    def __init__(
        self, hooks: Mapping[str, Hook], observer: RunObserver, target_label: str, run_path: Path
    ) -> None:
        self._hooks = dict(hooks)
        self._observer = observer
        self._environment = {"POWERMEMO_TARGET": target_label, "POWERMEMO_RUN": str(run_path.absolute())}

    def restore(self) -> None:
        """Run the restore hook at most once. A stop request does not interrupt it."""
        try:
            self.run("restore", stoppable=False)
        finally:
            self._hooks.pop("restore", None)

    def run(self, name: str, on_started: Callable[[], object] = lambda: None, stoppable: bool = True) -> bool:
        """Run the hook `name` to completion, and return whether the bench has one.

        `on_started` is called once the hook has started, or immediately if there is none. Raises
        `DeviceError` on a timeout or a non-zero exit status, and `Cancelled` on a stop request.
        """
        hook = self._hooks.get(name)
        if not hook:
            on_started()
            return False
        self._observer.report_state(f"running the {name} hook")
        logger.info("Running the %s hook", name)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            output_path = Path(directory) / "output"
            with output_path.open("wb") as output_file:
                process = subprocess.Popen(
                    hook.command,
                    shell=True,
                    cwd=hook.directory,
                    env=os.environ | self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output_file,
                    stderr=output_file,
                    start_new_session=True,
                )
            try:
                on_started()
                self._stream_output(process, output_path, name, hook.timeout_s, stoppable)
            except BaseException:
                _kill_process_tree(process)
                raise
        logger.info("The %s hook exited with status %d", name, process.returncode)
        if process.returncode:
            raise DeviceError(
                f"The bench's {name} hook ended with exit status {process.returncode}. See its output."
            )
        return True

    def _stream_output(
        self,
        process: subprocess.Popen[bytes],
        output_path: Path,
        name: str,
        timeout_s: float,
        stoppable: bool,
    ) -> None:
        deadline_s = time.monotonic() + timeout_s
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with output_path.open("rb") as output:
            while True:
                has_exited = process.poll() is not None
                if data := output.read():
                    self._observer.emit_event(OutputReceived(decoder.decode(data)))
                if has_exited:
                    return
                if stoppable and self._observer.is_stop_requested():
                    raise Cancelled
                if time.monotonic() > deadline_s:
                    raise DeviceError(
                        f"The bench's {name} hook took over {timeout_s:g} s. Fix it, or raise timeout_s."
                    )
                time.sleep(0.02)


def _kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        try:
            os.killpg(process.pid, signal.SIGKILL)
        except ProcessLookupError:
            logger.debug("Process group %d has already exited", process.pid)
    process.wait()
