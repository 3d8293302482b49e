"""Differential profiling: the entry point for the window, the command line and scripts."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from powermemo_gui.analysis.profiles.collapsing import (
    collapse_tree,
    mark_own_frames,
    matches_pattern,
)
from powermemo_gui.analysis.profiles.difference import Difference
from powermemo_gui.analysis.profiles.eflask import check_alpha
from powermemo_gui.analysis.profiles.pairing import pair_nodes
from powermemo_gui.analysis.profiles.reshaping import filter_processes, prune_tree
from powermemo_gui.analysis.profiles.stack_quality import mark_missing_symbols
from powermemo_gui.analysis.profiles.tasks import build_union_tree
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress, ignore_progress

logger = logging.getLogger(__name__)

DEFAULT_ALPHA = 3
_UNIT_WORDS = {"J": "joules", "s": "seconds", "": "counts of no stated unit"}
_NOTABLE_UNSYMBOLIZED_SHARE = 0.2


def compute_difference(
    a: CallTree,
    b: CallTree,
    alpha: int = DEFAULT_ALPHA,
    *,
    framework: Sequence[str] = (),
    own: Sequence[str] = (),
    collapsing: bool = True,
    processes: Sequence[str] = (),
    shares: bool = False,
    progress: Progress = ignore_progress,
) -> Difference:
    """Match the tasks of two profiles whose call paths differ by up to `alpha` frames.

    `framework` and `own` are patterns of files or functions. With `shares`, each side is scaled to 100 %.
    Raises InputError for an invalid `alpha`, an empty profile, different units or an unmatched pattern.
    """
    check_alpha(alpha)
    framework, own, processes = (
        [patterns] if isinstance(patterns, str) else patterns for patterns in (framework, own, processes)
    )
    a, b = (prune_tree(tree, tree.self_weight != 0)[0] for tree in filter_processes((a, b), processes))
    notes = [note for note in a.notes if note in b.notes]
    for name, tree, other in (("A", a, b), ("B", b, a)):
        if not tree.total[0] > 0:
            raise InputError(
                f"Profile {name} holds nothing to compare. Check its file and the processes chosen."
            )
        notes += [
            f"{name}: {note}"
            for note in (*tree.notes, *_describe_unsymbolized(tree))
            if note not in other.notes
        ]
    a, b = _convert_to_common_unit(a, b, shares, notes)
    for pattern in (*framework, *own):
        if not any(matches_pattern(frame, pattern) for frame in (*a.frames, *b.frames)):
            raise InputError(
                f"No library or function fits '{pattern}'. Give the start of a name, as in libz, or use *."
            )
    own_a, own_b = (mark_own_frames(tree, framework, own) for tree in (a, b))
    if not (collapsing and own_a[a.frame].any() and own_b[b.frame].any()):
        if collapsing:
            profile_name = "either profile"
            if own_b[b.frame].any():
                profile_name = "A"
            elif own_a[a.frame].any():
                profile_name = "B"
            notes.append(
                f"The program's own frames cannot be told in {profile_name}, so nothing is collapsed and the "
                "deepest frames that explain a difference are ranked. To rank tasks, name the framework."
            )
        own_a[:] = False
        own_b[:] = False
    logger.debug("Matching call trees of %d and %d nodes with alpha %d", len(a), len(b), alpha)
    sides = collapse_tree(a, own_a), collapse_tree(b, own_b)
    pairing = pair_nodes(
        sides[0].tree, sides[1].tree, sides[0].is_own_code, sides[1].is_own_code, alpha, progress
    )
    if pairing.limited_to:
        notes.append(
            f"Too many call paths are alike, so they were matched from the {pairing.limited_to:,} costliest. "
            "Some that are listed on one side only may have a partner. Name the own code, or lower alpha."
        )
    return Difference(a, b, sides, build_union_tree(*sides, pairing.partner), tuple(notes))


def _convert_to_common_unit(
    a: CallTree, b: CallTree, shares: bool, notes: list[str]
) -> tuple[CallTree, CallTree]:
    unit_a, unit_b = (_UNIT_WORDS.get(tree.unit, tree.unit) for tree in (a, b))
    if shares:
        notes.append(f"Figures are shares of each side's own total: {unit_a} in A, {unit_b} in B.")
        a, b = (
            replace(tree, self_weight=tree.self_weight * (100 / tree.total[0]), unit="%") for tree in (a, b)
        )
    elif a.unit != b.unit:
        unit_hint = ", or say what the folded stacks count (--unit)" if not (a.unit and b.unit) else ""
        raise InputError(
            f"A holds {unit_a} and B holds {unit_b}, which cannot be subtracted. "
            f"Compare the tasks' shares of their sides (--shares){unit_hint}."
        )
    if a.source and b.source and a.source != b.source:
        notes.append(f"A is {a.source} and B is {b.source}, so a difference may come from that alone.")
    return a, b


def _describe_unsymbolized(tree: CallTree) -> list[str]:
    share = tree.self_weight[mark_missing_symbols(tree)].sum() / tree.total[0]
    note = f"{share * 100:.0f} % is spent in functions with no symbol, which cannot be told apart."
    return [note] if share > _NOTABLE_UNSYMBOLIZED_SHARE else []
