"""A run's private directory on the board."""

from __future__ import annotations

import io
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.target.board import Board
from powermemo_gui.target.deploy.compiler import build_daemon

logger = logging.getLogger(__name__)


# Memory first: a log on flash would add its own writes to the energy.
_PARENT_DIRECTORIES = '"${TMPDIR:-/tmp}" /dev/shm /var/tmp "$HOME"'
_PATH_PATTERN = re.compile(r"/.*powermemo\.\w{6,}")


@dataclass(frozen=True)
class RemoteDirectory:
    board: Board
    path: str

    @classmethod
    def create(cls, board: Board) -> RemoteDirectory:
        """Create an empty directory in the first location that is writable and allows execution.

        Raises `DeviceError` if there is none.
        """
        parents = quote(board.settings.folder) if board.settings.folder else _PARENT_DIRECTORIES
        result = board.run_script(
            f'for place in {parents}; do folder=$(mktemp -d "$place/powermemo.XXXXXX") || continue; '
            'echo "exit 0" > "$folder/run.sh" && chmod 700 "$folder/run.sh" && "$folder/run.sh" && '
            'mkdir "$folder/bin" "$folder/lib" "$folder/work" && echo "$folder" && exit; '
            'rm -rf "$folder"; done'
        )
        path = result.text.rpartition("\n")[2]
        if not _PATH_PATTERN.fullmatch(path):
            raise DeviceError(
                f"The target has no writable directory that allows execution ({path or 'all are full'}). "
                "Free some space there, or name one with the setting 'folder'."
            )
        return cls(board, path)

    def exists(self) -> bool:
        """Return whether it exists, with a daemon in it, and belongs to the login user.

        Ownership matters because `path` may come from a run file, and the daemon is run as root.
        """
        return (
            bool(_PATH_PATTERN.fullmatch(self.path))
            and self.board.run_script(f"[ -O {self.quote_path()} -a -x {self.program} ]").ok
        )

    @property
    def program(self) -> str:
        return self.quote_path("pmemo_client")

    def quote_path(self, name: str = "") -> str:
        """Return the path of `name` in this directory, quoted for the shell."""
        return quote(f"{self.path}/{name}".rstrip("/"))

    def upload_file(self, name: str, source: Path | bytes) -> None:
        """Upload a file, or raise `DeviceError`. All are made executable: a Windows host has no mode bits."""
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        path = self.quote_path(name)
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as data:
            result = self.board.run_script(f"cat > {path}; chmod 755 {path}; wc -c < {path}", data)
        if result.text.split()[-1:] != [str(size)]:
            raise DeviceError(
                f"{name.rpartition('/')[2]} could not be copied to the target "
                f"({result.text.splitlines()[0]}). "
                "Free some space there, or name a larger directory with the setting 'folder'."
            )

    def upload_daemon(self) -> None:
        """Upload the daemon and the marker libraries."""
        board = self.board
        program = build_daemon(board.survey.architecture, board.prompt.report_state)
        board.prompt.report_state("copying files")
        self.upload_file("pmemo_client", program)
        for name in ("pmemo.h", "pmemo.py"):
            self.upload_file(f"lib/{name}", get_resource_path(f"markers/{name}", "target_daemon"))
        # sudo clears the environment, so it is saved for the script.
        save_environment = (
            f"cat /proc/self/environ > {self.quote_path('environment')}" if not board.survey.is_root else ":"
        )
        board.run_script(f"ln -s {self.program} {self.quote_path('bin/pmemo-mark')}; {save_environment}")

    def discard(self) -> None:
        """Delete the directory after a failed deployment. A `DeviceError` is only logged."""
        try:
            self.board.run_as_root(f"rm -rf {self.quote_path()}")
        except DeviceError as error:
            logger.warning("Could not delete %s on the target: %s", self.path, type(error).__name__)
