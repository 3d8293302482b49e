"""Finds or builds a powermemo.ko that matches the board's kernel."""

import logging
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import atomic_write
from powermemo_gui.target.deploy.compiler import get_cache_path, list_sources
from powermemo_gui.target.deploy.remote_directory import RemoteDirectory

logger = logging.getLogger(__name__)


_MODULE_FILE = "powermemo.ko"
_BUILD_TIMEOUT_S = 900
# DKMS compresses a module in the same way as the kernel's own modules.
_DECOMPRESSORS = {"xz": "xzcat", "zst": "zstdcat", "gz": "zcat"}


@dataclass(frozen=True)
class KernelModule:
    """`path` is the file that the daemon should load. `error` says why there is none, and the fix."""

    path: str | None = None
    error: str | None = None


def provide_module(directory: RemoteDirectory) -> KernelModule:
    """Return the configured, installed, cached or newly built module, in that order of preference.

    It has no path if the module is already loaded or there is no root access. Raises `InputError` if the
    configured file does not exist.
    """
    board = directory.board
    survey = board.survey
    configured_path = board.settings.module
    if configured_path and not configured_path.is_file():
        raise InputError(f"The module {configured_path} does not exist. Correct its path, or leave it out.")
    if survey.module_is_loaded or not board.is_privileged:
        return KernelModule()
    installed = survey.installed_module
    if installed and not configured_path:
        decompressor = _DECOMPRESSORS.get(installed.rpartition(".")[2])
        if not decompressor:
            return KernelModule(installed)
        if board.run_script(f"{decompressor} < {quote(installed)} > {directory.quote_path(_MODULE_FILE)}").ok:
            return KernelModule(f"{directory.path}/{_MODULE_FILE}")
    # A board's build is trusted for that board alone.
    cache_path = get_cache_path(
        "modules",
        _MODULE_FILE,
        list_sources("kernel_module"),
        board.settings.host,
        survey.release,
        survey.version,
    )
    if configured_path or cache_path.exists():
        directory.upload_file(_MODULE_FILE, configured_path or cache_path)
        return KernelModule(f"{directory.path}/{_MODULE_FILE}")
    if not (survey.has_headers and survey.has_make):
        return KernelModule(
            error=f"the target has no {'make' if survey.has_headers else 'kernel headers'}: install "
            f"linux-headers-{survey.release}, make and gcc there, or give a powermemo.ko built for it"
        )
    return _build_module(directory, cache_path)


def _build_module(directory: RemoteDirectory, cache_path: Path) -> KernelModule:
    """Build the module on the board, and copy it to `cache_path` on this computer."""
    board = directory.board
    board.prompt.report_state("building the kernel module")
    board.run_script(f"mkdir {directory.quote_path('module')}")
    for source in list_sources("kernel_module"):
        directory.upload_file(f"module/{source.name}", source)
    result = board.run_script(
        f"cd {directory.quote_path('module')} && make && mv {_MODULE_FILE} ..", silence_s=_BUILD_TIMEOUT_S
    )
    board.run_script(f"rm -rf {directory.quote_path('module')}")
    if not result.ok:
        logger.info("Building the kernel module failed: %s", result.text[-2000:])
        lines = result.text.splitlines() or ["make printed no output"]
        cause = next((line for line in lines if "error" in line.lower() or "not found" in line), lines[-1])
        return KernelModule(error=f"its build failed ({cause.strip()[-300:]})")
    with atomic_write(cache_path, overwrite=True) as temporary_path:
        temporary_path.write_bytes(board.run_script(f"cat {directory.quote_path(_MODULE_FILE)}").output)
    return KernelModule(f"{directory.path}/{_MODULE_FILE}")
