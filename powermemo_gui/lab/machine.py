"""Distinguishing this computer from a board."""

import logging
from pathlib import Path

logger = logging.getLogger(__name__)


def read_boot_id() -> str | None:
    """Return the kernel's boot ID, or None. A target with the same ID is this computer, at any address."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError as error:
        logger.debug("This computer has no boot ID: %s", error)
        return None
