"""Selects the runs on each side of a comparison."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from powermemo_gui.analysis.campaign.directory import is_campaign
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.core.errors import InputError
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.index import read_details

MAX_RUNS = 2000
_COMPLETE_STATUSES = ("complete", "imported")
_INCOMPLETE_STATUSES = ("stopped", "interrupted", "recording")


class NoRunsError(InputError):
    """A side has no run that counts."""


@dataclass(frozen=True)
class RunGroup:
    """`excluded` has each run that does not count, with the reason.

    `missing_variants` are the variants that cannot be compared with it, since they have no run that counts.
    """

    name: str
    paths: tuple[Path, ...]
    excluded: tuple[tuple[Path, str], ...] = ()
    missing_variants: tuple[str, ...] = ()


def build_group(given: Sequence[Path]) -> RunGroup:
    """Return the group of the `given` run files, directories and glob patterns.

    A failed run never counts, and an incomplete one only if no run is complete. Raises InputError for a
    missing path or a campaign with several variants, and its subclass for no runs if none counts.
    """
    details_of_path: dict[Path, RunDetails] = {}
    excluded: list[tuple[Path, str]] = []
    for path in (match for pattern in given for match in _expand_glob(pattern)):
        if is_campaign(path):
            status = CampaignStatus.read(path)
            if len(status.plan.variants) > 1:
                raise InputError(
                    f"{path} is a campaign with the variants {_format_variants(status)}, "
                    "which make no one group. Give it by itself, to compare them."
                )
            variant = build_variant_group(status, next(iter(status.plan.variants)))
            files = list(variant.paths)
            excluded = [*excluded, *variant.excluded]
        else:
            files = sorted(path.glob("*.h5")) if path.is_dir() else [path]
            if not files:
                raise InputError(f"{path} has no run files. Name runs, or the folder of a campaign.")
        run_count = len(details_of_path) + len(files)
        if run_count > MAX_RUNS:
            raise InputError(
                f"A side can have {MAX_RUNS:,} runs, but this has {run_count:,} or more. Choose fewer."
            )
        details_of_path |= {file: read_details(file) for file in files}
    usable_statuses = (
        _COMPLETE_STATUSES
        if any(details.status in _COMPLETE_STATUSES for details in details_of_path.values())
        else _INCOMPLETE_STATUSES
    )
    path_of_id: dict[str, Path] = {}
    for path, details in details_of_path.items():
        if details.status not in usable_statuses:
            excluded.append((path, _format_reason(details.status, details.message)))
        elif path_of_id.setdefault(details.id, path) != path:
            excluded.append((path, f"the same run as {path_of_id[details.id].name}"))
    return _require_runs(
        RunGroup(
            _choose_group_name(given, list(path_of_id.values()), details_of_path),
            tuple(path_of_id.values()),
            tuple(excluded),
        )
    )


def build_variant_group(standing: CampaignStatus, name: str) -> RunGroup:
    """Return the counted runs of the variant `name`. Raises InputError if it is unknown or has none."""
    variants = standing.plan.variants
    case_insensitive_matches = [
        variant for variant in variants if variant.casefold() == name.strip().casefold()
    ]
    if name not in variants and not case_insensitive_matches:
        raise InputError(
            f"{standing.directory} has no variant '{name}'. Choose from: {_format_variants(standing)}."
        )
    name = name if name in variants else case_insensitive_matches[0]
    excluded = tuple(
        (standing.directory / outcome.slot.file, _format_reason(outcome.status, outcome.problem))
        for outcome in (*standing.outcomes, *standing.earlier_attempts)
        if outcome.slot.variant == name
        and not (outcome.is_counted or outcome.slot.warm_up or outcome.status == "waiting")
    )
    return _require_runs(
        RunGroup(name or standing.directory.resolve().name, tuple(standing.paths(name)), excluded)
    )


def build_variant_groups(
    directory: Path, before: str | None = None, after: Sequence[str] = ()
) -> list[RunGroup]:
    """Return the baseline group, by default the campaign's first variant, and then the others."""
    status = CampaignStatus.read(directory)
    variants = list(status.plan.variants)
    if len(variants) < 2:
        raise InputError(
            f"The campaign in {directory} has no two variants. Give it as --before, and other runs "
            "as --after."
        )
    after_groups = [build_variant_group(status, name) for name in after]
    baseline_candidates = [
        variant for variant in variants if variant not in {group.name for group in after_groups}
    ] or variants
    first = build_variant_group(status, before or baseline_candidates[0])
    others = [variant for variant in variants if variant != first.name]
    recorded = [variant for variant in others if status.paths(variant)] or others
    lacking = () if after_groups else tuple(variant for variant in others if variant not in recorded)
    return [
        replace(first, missing_variants=lacking),
        *(after_groups or (build_variant_group(status, variant) for variant in recorded)),
    ]


def _expand_glob(path: Path) -> list[Path]:
    """Expand a pattern, which the Windows shell leaves to the program."""
    matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
    if not (matches or path.exists()):
        raise InputError(f"{path} does not exist. Name run files, or folders of them.")
    return list(map(Path, matches)) or [path]


def _format_variants(status: CampaignStatus) -> str:
    return "; ".join(status.plan.variants)


def _format_reason(status: str, problem: str) -> str:
    return f"{status}: {problem}".rstrip(".") if problem and status != "interrupted" else status


def _choose_group_name(
    given: Sequence[Path], included_paths: list[Path], details_of_path: dict[Path, RunDetails]
) -> str:
    if len(given) == 1 and given[0].exists():
        return given[0].resolve().name.removesuffix(".h5")
    stems = [path.stem for path in included_paths or details_of_path]
    prefix = os.path.commonprefix(stems).rstrip("-_ .0123456789")  # noqa: RUF071
    if prefix and prefix != "run":
        return prefix
    return next((path.resolve().parent.name for path in included_paths or details_of_path), "")


def _require_runs(group: RunGroup) -> RunGroup:
    if not group.paths:
        reasons = "".join(f" {path.name}: {reason}." for path, reason in group.excluded[:3])
        raise NoRunsError(
            f"'{group.name}' has no run that ended well.{reasons} Record some, and compare again."
        )
    return group
