"""A lab's JSON API, for the command line, the window and Python. It needs no extra."""

from __future__ import annotations

import codecs
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import prepare_output
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.lab.link import HttpSession, LabLogin, ServerUnreachableError
from powermemo_gui.lab.packing import pack_job
from powermemo_gui.lab.records import LabBench, LabJob

if TYPE_CHECKING:
    from powermemo_gui.experiment.config.experiment import Experiment

logger = logging.getLogger(__name__)


StrPath = str | os.PathLike[str]
_POLL_INTERVAL_S = 0.25
# How long `wait` tolerates an unreachable server.
_UNREACHABLE_TIMEOUT_S = 600


class Lab:
    """A lab's client.

    Omitted arguments come from POWERMEMO_LAB_URL, _TOKEN and _CA, or from `powermemo lab login`. Methods
    raise Unreachable if the server does not respond, and Refused if it rejects the request.
    """

    def __init__(self, url: str | None = None, token: str | None = None, ca: StrPath | None = None) -> None:
        self.login = LabLogin.resolve_login(url, token, Path(ca) if ca else None)
        self._session = HttpSession(self.login)

    def me(self) -> dict[str, Any]:
        """Return the user's name, role, limits and usage."""
        return self._session.send_request("GET", "/api/me").json()

    def benches(self) -> list[LabBench]:
        """Return the benches, online ones first."""
        return [LabBench(**fields) for fields in self._session.send_request("GET", "/api/benches").json()]

    def submit(
        self, work: StrPath | Experiment, progress: Progress = ignore_progress, **settings: Any
    ) -> LabJob:
        """Queue a job, and return it.

        `work` is a `.tar.gz` or a directory with `start.sh`, a `.sh` script, or an experiment or its file.
        `settings` are the fields of `JobSpec`. A `scenario` is a script, or the Path of one.
        """
        with tempfile.TemporaryDirectory() as temporary_directory:
            source = Path(work) if isinstance(work, str | os.PathLike) else work
            archive, spec = pack_job(source, settings, Path(temporary_directory))
            fields = spec.model_dump(exclude_defaults=True)
            if spec.counters:
                fields["counters"] = ",".join(spec.counters)
            with archive.open("rb") as file:
                response = self._session.post_form(
                    "/api/jobs", progress, data=fields, files={"archive": file}
                )
        return LabJob(**response.json())

    def jobs(self, limit: int = 100) -> list[LabJob]:
        """Return the user's jobs, or for an admin everyone's, newest first."""
        return [
            LabJob(**fields)
            for fields in self._session.send_request("GET", "/api/jobs", params={"limit": limit}).json()
        ]

    def job(self, number: int) -> LabJob:
        """Return the job's current state."""
        return LabJob(**self._session.send_request("GET", f"/api/jobs/{number}").json())

    def cancel(self, number: int) -> LabJob:
        """Request cancellation, and return the job. A running job stops promptly, and keeps its data."""
        return LabJob(**self._session.send_request("POST", f"/api/jobs/{number}/cancel").json())

    def delete(self, number: int) -> None:
        """Delete a finished job and its files from the server."""
        self._session.send_request("DELETE", f"/api/jobs/{number}")

    def output(self, number: int, offset: int = 0) -> bytes:
        """Return the job's output from the byte `offset` on."""
        return self._session.send_request(
            "GET", f"/api/jobs/{number}/output", params={"offset": offset}
        ).content

    def wait(self, number: int, tell: Callable[[LabJob | None, str], object] = lambda *_: None) -> LabJob:
        """Return the job once it has finished.

        Each poll calls `tell` with the job and its new output, or with None while the server is unreachable.
        """
        poller = JobPoller(self, number)
        last_response_s = time.monotonic()
        while True:
            try:
                job, output = poller.poll_job()
                last_response_s = time.monotonic()
                tell(job, output)
                if job.is_over:
                    return job
            except ServerUnreachableError as error:
                logger.debug("Cannot poll job %d: %s", number, error)
                if time.monotonic() - last_response_s > _UNREACHABLE_TIMEOUT_S:
                    raise
                tell(None, "")
            time.sleep(_POLL_INTERVAL_S)

    def download(
        self, number: int, folder: StrPath, overwrite: bool = False, progress: Progress = ignore_progress
    ) -> list[Path]:
        """Save all of a job's files in `folder`, and return their paths."""
        paths = [Path(folder) / file.name for file in self.job(number).files]
        if foreign_paths := sorted(set(Path(folder).glob("run-[0-9]*")) - set(paths)):
            raise InputError(
                f"{foreign_paths[0]} is another job's, and would be mixed with this one's. "
                "Choose another folder."
            )
        for path in paths:
            prepare_output(path, overwrite)
        for path in paths:
            self.fetch(number, path.name, path, overwrite, progress)
        return paths

    def fetch(
        self,
        number: int,
        name: str,
        path: StrPath,
        overwrite: bool = False,
        progress: Progress = ignore_progress,
    ) -> None:
        """Save one of a job's files, such as `run-1.h5`."""
        self._session.download_file(f"/api/jobs/{number}/files/{name}", Path(path), overwrite, progress)

    def page(self, number: int) -> str:
        """Return the URL of the job's web page."""
        return f"{self.login.url}/jobs/{number}"


class JobPoller:
    """Polls one job, and decodes its output incrementally."""

    def __init__(self, lab: Lab, number: int) -> None:
        self.lab = lab
        self.number = number
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def poll_job(self) -> tuple[LabJob, str]:
        """Return the job, and its output since the last call."""
        job = self.lab.job(self.number)
        data = self.lab.output(self.number, self._offset) if job.started else b""
        self._offset += len(data)
        return job, self._decoder.decode(data)
