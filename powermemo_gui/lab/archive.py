"""A job's `.tar.gz`. It is read as a stream, and unpacked nowhere but on the target."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.text import normalize_newlines

START_SCRIPT = "start.sh"
MAX_ARCHIVE_BYTES = 100 * 10**6
MAX_UNPACKED_BYTES = 500 * 10**6
MAX_START_SCRIPT_BYTES = 10**6
MAX_ENTRIES = 5000
MAX_PATH_LENGTH = 255
TAR_COMMAND = "tar -czf job.tar.gz -C FOLDER ."
TOO_LARGE_MESSAGE = (
    f"The archive is over {MAX_ARCHIVE_BYTES // 10**6} MB. Leave out what the job does not need."
)
_HEADER_BYTES = 1 << 16
_PADDING_BYTES = 1 << 20
_FORMAT_ERRORS = (
    tarfile.TarError,
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    RecursionError,
    ValueError,
    IndexError,
)


class _SizeLimitedReader:
    """Limits reads to `limit_bytes`, because `tarfile` loads a header of any length into memory.

    `tarfile` also takes a damaged header for the end of the archive. `nonzero_end`, the offset after which
    only zeros follow, reveals that.
    """

    def __init__(self, file: gzip.GzipFile) -> None:
        self._file = file
        self.limit_bytes = _HEADER_BYTES
        self.nonzero_end = 0

    def read(self, size: int) -> bytes:
        offset = self._file.tell()
        if offset > self.limit_bytes:
            raise tarfile.ReadError("it holds data that belongs to no file")
        data = self._file.read(size)
        if nonzero_length := len(data.rstrip(b"\0")):
            self.nonzero_end = offset + nonzero_length
        return data


def iterate_entries(path: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Yield each entry's path, size in bytes and content, which is None for a directory.

    Raises InputError for a damaged or oversized archive, or a forbidden entry.
    """
    if path.stat().st_size > MAX_ARCHIVE_BYTES:
        raise InputError(TOO_LARGE_MESSAGE)
    with _translate_format_errors(), gzip.open(path) as decompressed:
        stream: Any = _SizeLimitedReader(decompressed)
        total_bytes = 0
        with tarfile.open(fileobj=stream, mode="r|", encoding="utf-8") as archive:
            for count, member in enumerate(archive, 1):
                _check_entry(member)
                total_bytes += member.size
                _check_totals(count, total_bytes)
                stream.limit_bytes = archive.offset + _HEADER_BYTES
                name = PurePosixPath(member.name)
                if name.parts:
                    yield str(name), member.size, archive.extractfile(member)
        stream.limit_bytes += _PADDING_BYTES
        while stream.read(_HEADER_BYTES):  # this also verifies gzip's checksum
            pass
        if stream.nonzero_end > archive.offset:
            raise tarfile.ReadError("one of its headers is damaged")


def validate_archive(path: Path) -> set[str]:
    """Return the paths of the archive's files. Raises InputError if it is not a valid job."""
    sizes = {name: size for name, size, content in iterate_entries(path) if content}
    if START_SCRIPT not in sizes:
        candidates = [name for name in sizes if PurePosixPath(name).name.lower() == START_SCRIPT]
        hint = f" It has {min(candidates, key=len)}." if candidates else ""
        raise InputError(f"The archive has no {START_SCRIPT} at its root.{hint} Make it with: {TAR_COMMAND}")
    if sizes[START_SCRIPT] > MAX_START_SCRIPT_BYTES:
        raise InputError(f"{START_SCRIPT} is over 1 MB. Put its data in files beside it.")
    return set(sizes)


def repack_archive(path: Path, tar_path: Path, copies: Mapping[str, Path]) -> str:
    """Write the validated entries to the uncompressed tar `tar_path`, and return the text of `start.sh`.

    The target's tar therefore cannot parse the archive differently from Python's. Every file is executable,
    since an archive from Windows has no modes. `copies` maps entry names to paths that also get their
    content.
    """
    start_script = b""
    with tarfile.open(tar_path, "w", format=tarfile.GNU_FORMAT, encoding="utf-8") as archive:
        for name, size, content in iterate_entries(path):
            if content and (name == START_SCRIPT or name in copies):
                data = content.read()
                if name in copies:
                    copies[name].write_bytes(data)
                if name == START_SCRIPT:
                    data = start_script = _normalize_script(data)
                size = len(data)
                content = io.BytesIO(data)
            archive.addfile(_create_entry(name, size if content else None), content)
    return start_script.decode(errors="replace")


def pack_archive(path: Path, sources: Mapping[str, Path | bytes]) -> None:
    """Write a .tar.gz with each of `sources` under its name. Raises InputError if they exceed a limit."""
    sizes = [
        len(source) if isinstance(source, bytes) else source.stat().st_size for source in sources.values()
    ]
    _check_totals(len(sizes), sum(sizes))
    with tarfile.open(path, "w:gz", compresslevel=6, encoding="utf-8") as archive:
        for (name, source), size in zip(sources.items(), sizes, strict=True):
            if isinstance(source, Path) and source.is_dir():
                archive.addfile(_create_entry(name, None))
                continue
            with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as content:
                archive.addfile(_create_entry(name, size), content)


def _create_entry(name: str, size: int | None) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type = tarfile.DIRTYPE if size is None else tarfile.REGTYPE
    entry.size = size or 0
    entry.mode = 0o755
    entry.mtime = 1  # a board's clock is often unset, and tar complains of both zero and the future
    return entry


def _normalize_script(script: bytes) -> bytes:
    with suppress(UnicodeDecodeError):  # a script may carry a binary after its end
        return normalize_newlines(script.decode("utf-8-sig")).encode()
    return script


@contextmanager
def _translate_format_errors() -> Iterator[None]:
    try:
        yield
    except _FORMAT_ERRORS as error:
        raise InputError(
            f"The upload is not a whole .tar.gz ({error!s:.80}). Make it with: {TAR_COMMAND}"
        ) from None


def _check_entry(member: tarfile.TarInfo) -> None:
    name = member.name
    if name.startswith("/") or ".." in name.split("/"):
        problem = f"leads out of the job's folder. Make the archive with: {TAR_COMMAND}"
    elif len(name) > MAX_PATH_LENGTH or "\\" in name or not name.isprintable():
        problem = f"needs a plainer name: UTF-8, with no backslash, of up to {MAX_PATH_LENGTH} characters."
    elif member.issym() or member.islnk():
        problem = "is a link. Put a copy in its place, as tar does with: -h --hard-dereference"
    elif member.issparse() or member.size < 0 or not (member.isreg() or member.isdir()):
        problem = "is a device, a pipe or a sparse file. Only plain files and folders are taken."
    else:
        return
    raise InputError(f"The archive's entry {name!r:.120} {problem}")


def _check_totals(count: int, size_bytes: int) -> None:
    if count > MAX_ENTRIES:
        raise InputError(f"The job has over {MAX_ENTRIES:,} files and folders. Leave some out.")
    if size_bytes > MAX_UNPACKED_BYTES:
        raise InputError(f"The job's files hold over {MAX_UNPACKED_BYTES // 10**6} MB. Leave some out.")
