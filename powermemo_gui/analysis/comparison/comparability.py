"""Checks for whatever makes a comparison unfair, or its confidence interval unreliable."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from powermemo_gui.analysis.comparison.run_summary import RunSummary
from powermemo_gui.core.units import format_si
from powermemo_gui.runfile.time_mapping import LOW_COVERAGE

_DURATION_TOLERANCE = 0.02
RunSummaries = Sequence[RunSummary]


def check_comparability(before: RunSummaries, after: RunSummaries) -> Iterator[str]:
    """Yield a warning for each reason why the two sides may not be comparable."""
    runs = [*before, *after]

    def describe_sides(describe: Callable[[RunSummary], str]) -> str:
        """Return each side's descriptions, or an empty string if all runs have the same."""
        if len(set(map(describe, runs))) <= 1:
            return ""
        text_before, text_after = (
            " and ".join(dict.fromkeys(map(describe, side))) for side in (before, after)
        )
        return f"{text_before} before, {text_after} after"

    difference = describe_sides(lambda run: run.source or "absent")
    if difference:
        yield f"The power signal is {difference}. Record both sides on one bench."
    if all(run.source for run in runs) and (difference := describe_sides(_describe_rails)):
        yield f"The rails differ: {difference}. Compare one rail that both have."
    poorly_covered = [run for run in runs if run.source and run.coverage < LOW_COVERAGE]
    if poorly_covered:
        worst = min(poorly_covered, key=lambda run: run.coverage)
        yield (
            f"Coverage is poor in {_format_run_names(poorly_covered)}, down to {worst.coverage:.1%}. "
            "Gaps are left out, so energy is too low there: compare mean power, or record again."
        )
    before_s, after_s = (fmean(run.total.duration_s for run in side) for side in (before, after))
    if abs(after_s - before_s) > _DURATION_TOLERANCE * before_s:
        yield (
            f"The lengths are unequal: {format_si(before_s, 's')} before, {format_si(after_s, 's')} after. "
            "That is fair only if each side did one whole job; otherwise compare mean power, or set a length."
        )
    for flag, template in (
        ("clipped", "A rail clipped in {}, so the energy is wrong. Choose a wider range, and record again."),
        ("negative", "A rail has a negative mean in {}. Check its polarity."),
    ):
        flagged = [run for run in runs if flag in run.total.flags]
        if flagged:
            yield template.format(_format_run_names(flagged))
    incomplete = [run for run in runs if run.details.status not in ("complete", "imported")]
    if incomplete:
        status = incomplete[0].details.status
        yield f"{_format_run_names(incomplete)} did not reach the planned end ({status})."
    on_both_sides = [run for run in before if run.details.id in {other.details.id for other in after}]
    if on_both_sides:
        yield f"Both sides have {_format_run_names(on_both_sides)}. Give each side its own runs."
    for side in (before, after):
        same_seed = _find_runs_with_shared_seed(side)
        if same_seed:
            yield (
                f"{_format_run_names(same_seed)} were simulated from one seed, "
                "so the interval is too narrow. Record repeats, which get a seed each."
            )
            break


def _describe_rails(run: RunSummary) -> str:
    rails = (row["rail"] + (f" (in {row['parent']})" if row["parent"] else "") for row in run.rails)
    return " + ".join(sorted(rails))


def _find_runs_with_shared_seed(side: RunSummaries) -> RunSummaries:
    seeds = [json.dumps(run.details.facts.get("seed") or run.details.id) for run in side]
    counts = Counter(seeds)
    return [run for run, seed in zip(side, seeds, strict=True) if counts[seed] > 1]


def _format_run_names(runs: RunSummaries) -> str:
    suffix = f" and {len(runs) - 2} more" if len(runs) > 2 else ""
    return (", " if suffix else " and ").join(str(run.path.name) for run in runs[:2]) + suffix
