"""The files that a user's own programs mark code blocks with."""

from pathlib import Path

from powermemo_gui.core.files import atomic_write, get_resource_path, prepare_output

FILES = ("pmemo.h", "pmemo.py", "pmemo-mark")


def save_markers(directory: Path, overwrite: bool = False) -> str:
    """Copy the marker files into `directory`, and return a message. Identical files are skipped."""
    contents = {
        directory / name: get_resource_path(f"markers/{name}", "target_daemon").read_bytes() for name in FILES
    }
    outdated = {
        path: data for path, data in contents.items() if not (path.is_file() and path.read_bytes() == data)
    }
    for path in outdated:
        prepare_output(path, overwrite)
    for path, data in outdated.items():
        with atomic_write(path, overwrite) as temporary_path:
            temporary_path.write_bytes(data)
            temporary_path.chmod(0o644 if path.suffix else 0o755)
    return f"Saved {', '.join(FILES)} in {directory}."
