"""Errors whose text is written for the user: what went wrong, and what to do next."""


class PowerMemoError(Exception):
    """An expected failure. Its message is shown without a traceback."""

    exit_code = 1


class InputError(PowerMemoError):
    """A file, option or setting is wrong, so retrying cannot help."""

    exit_code = 2


class DeviceError(PowerMemoError):
    """An instrument or the target failed, or is in use."""


class Cancelled(PowerMemoError):
    """The user cancelled a long job."""

    def __init__(self) -> None:
        super().__init__("Cancelled.")


def format_error(error: PowerMemoError | OSError) -> str:
    """Return the user-facing message for `error`."""
    if not isinstance(error, OSError):
        return str(error)
    subject = f"{error.filename}: " if error.filename else ""
    return f"{subject}{error.strerror or error}. Check the path, its permissions and the free space."
