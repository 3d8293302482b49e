"""The default directory for runs, and the list of runs in it."""

import logging
import os
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path

from platformdirs import user_documents_path

from powermemo_gui.analysis.campaign.directory import PLAN_FILE, is_campaign
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.table import Cell, Column, Table
from powermemo_gui.runfile.index import read_details

logger = logging.getLogger(__name__)

_COLUMNS = (
    Column("created", "Created", str),
    Column("name", "Name", str),
    Column("status", "Status", str),
    Column("duration_s", "Duration", unit="s"),
    Column("energy_j", "Energy", unit="J"),
    Column("flags", "Flags", str),
    Column("source", "Source", str),
    Column("file", "File", str),
)


def get_runs_directory() -> Path:
    return Path(os.environ.get("POWERMEMO_RUNS") or user_documents_path() / "PowerMemo")


def generate_run_path(name: str, suffix: str = ".h5") -> Path:
    """Return an unused path in the runs directory. Pass an empty `suffix` for a campaign directory."""
    words = re.findall(r"[^\W_]+", name.lower()[:40])
    stem = "-".join([f"{datetime.now():%Y-%m-%d_%H%M%S}", *words])
    path = get_runs_directory() / f"{stem}{suffix}"
    counter = count(2)
    while path.exists():
        path = get_runs_directory() / f"{stem}-{next(counter)}{suffix}"
    return path


def list_runs(others: Sequence[Path] = (), progress: Progress = ignore_progress) -> Table:
    """Return the runs and campaigns in the runs directory and among the paths `others`, newest first."""
    run_paths = get_runs_directory().glob("*.h5")
    campaign_directories = (plan_path.parent for plan_path in get_runs_directory().glob(f"*/{PLAN_FILE}"))
    candidates = [*run_paths, *campaign_directories, *others]
    paths = dict.fromkeys(path.resolve() for path in candidates if path.is_file() or is_campaign(path))
    rows: list[tuple[Cell, ...]] = []
    for index, path in enumerate(paths):
        progress("Listing runs", index / len(paths))
        try:
            rows.append(_read_campaign_row(path) if path.is_dir() else _read_run_row(path))
        except (InputError, OSError) as error:
            logger.info("Cannot read %s: %s", path, error)
            rows.append((None, path.stem, "unreadable", None, None, None, None, str(path)))
    rows.sort(key=lambda row: str(row[0] or ""), reverse=True)
    return Table("runs", _COLUMNS, tuple(rows))


def _read_run_row(path: Path) -> tuple[Cell, ...]:
    run = read_details(path)
    created = _format_timestamp(run.created)
    return created, run.name, run.status, run.duration_s, run.energy_j, run.flags, run.source, str(path)


def _read_campaign_row(directory: Path) -> tuple[Cell, ...]:
    campaign = CampaignStatus.read(directory)
    created = _format_timestamp(campaign.plan.created)
    status = f"campaign: {campaign.describe_progress()}"
    return created, campaign.plan.name, status, None, None, None, campaign.source, str(campaign.directory)


def _format_timestamp(iso_timestamp: str) -> str:
    return iso_timestamp[:19].replace("T", " ")
