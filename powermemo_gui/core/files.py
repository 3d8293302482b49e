"""File creation that never loses an existing file, and paths of packaged resources."""

import errno
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from powermemo_gui.core.errors import InputError


def get_resource_path(name: str, directory: str = "resources") -> Path:
    """Return the path of a packaged file, such as `examples/demo.toml`, in the subpackage `directory`."""
    return Path(str(resources.files(f"powermemo_gui.{directory}"))) / name


def expand_home(path: str | Path) -> Path:
    """Expand `~` to the home directory. Unlike `Path.expanduser`, leave an unknown `~name` unchanged."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def check_suffix(path: Path, suffixes: Sequence[str]) -> str:
    """Return the lower-case extension of `path`. Raises InputError if it is not in `suffixes`."""
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"{path.name} does not name a format. End it in {', '.join(suffixes)}.")
    return suffix


def prepare_output(path: Path, overwrite: bool) -> None:
    """Create the parent directory of `path`.

    Raises InputError if `path` is a directory, or exists and `overwrite` is false.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file in it.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or replace it with --force.")
    path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def atomic_write(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block succeeds.

    Raises InputError as `prepare_output` does. An OSError names `path`, not the temporary file.
    """
    prepare_output(path, overwrite)
    temporary_path = path.with_name(f".powermemo-{uuid.uuid4().hex[:8]}.part")
    try:
        yield temporary_path
        prepare_output(path, overwrite)  # the job may have taken minutes
        temporary_path.replace(path)
    except OSError as error:
        if error.errno is None:  # a library's own text
            raise OSError(errno.EIO, str(error), str(path)) from error
        if error.filename is None or os.fspath(error.filename) == str(temporary_path):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def save_text(path: Path, text: str) -> None:
    """Write `text` atomically as UTF-8, following symbolic links and preserving the file's permissions."""
    with atomic_write(path.resolve(), overwrite=True) as temporary_path:
        temporary_path.touch(
            path.stat().st_mode & 0o777 if path.exists() else 0o666
        )  # it may hold a password
        temporary_path.write_text(text, encoding="utf-8")
