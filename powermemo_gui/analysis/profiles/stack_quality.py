"""What a profile cannot show: stacks that stop short, code with no symbols, and time with no samples."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from powermemo_gui.analysis.profiles.collapsing import mark_unsymbolized_nodes
from powermemo_gui.core.arrays import Array
from powermemo_gui.core.calltree import CallTree, Frame

NO_SAMPLES = Frame("[no samples]")
_THREAD_ENTRY_POINTS = {"main", "_start", "start_thread", "clone", "clone3", "_dl_start", "runtime.goexit"}
_RUNTIME = re.compile(r"/(libc|libpthread|ld|libstdc\+\+|libgomp)[.-][^/]*$")
_NOTABLE_SHARE = 0.02


def mark_truncated_stacks(tree: CallTree) -> Array:
    """Return a mask of the nodes whose stack is truncated.

    A complete stack holds a thread's entry point, or begins with the C library calling other code.
    """
    # The loader runs before any frame is set up, and during an exec the old program is mapped no more.
    is_user_code = _mark_nodes(
        tree, lambda frame: frame.kind in ("program", "library") and "/ld-" not in frame.module
    )
    is_runtime = _mark_nodes(tree, lambda frame: bool(_RUNTIME.search(frame.module)))
    in_user = tree.mask_subtrees(is_user_code)
    is_called_by_runtime = tree.mask_subtrees(
        is_runtime & ~in_user[tree.parent.clip(0)]
    ) & tree.mask_subtrees(is_user_code & ~is_runtime)
    return (
        in_user
        & ~is_called_by_runtime
        & ~tree.mask_subtrees(_mark_nodes(tree, lambda frame: frame.name in _THREAD_ENTRY_POINTS))
    )


def mark_missing_symbols(tree: CallTree) -> Array:
    """Return a mask of the sampled nodes whose code has no symbol."""
    return mark_unsymbolized_nodes(tree) & _mark_nodes(tree, lambda frame: frame != NO_SAMPLES)


def describe_stack_problems(tree: CallTree) -> Iterator[str]:
    """Yield a note for each notable problem. The root's children must be processes or threads."""
    is_unsampled = _mark_nodes(tree, lambda frame: frame == NO_SAMPLES)
    for is_affected, problem, advice in (
        (
            mark_truncated_stacks(tree),
            "has stacks that stop short of their thread's start",
            "Build that and its libraries with -fno-omit-frame-pointer",
        ),
        (
            mark_missing_symbols(tree),
            "lies in code with no symbols",
            "Record with its unstripped files at hand",
        ),
        (is_unsampled, "ran with no sample near", "A higher rate catches brief threads"),
    ):
        affected_weight = tree.self_weight * is_affected
        total_weight = np.abs(tree.self_weight).sum()
        if affected_weight.sum() > _NOTABLE_SHARE * total_weight:
            headings = tree.levels[1]
            sums = tree.sum_subtrees(affected_weight)[tree.levels[1]]
            worst = headings[np.argsort(-sums)[: min(3, np.count_nonzero(sums > 0))]]
            names = ", ".join(tree.frames[frame].name for frame in tree.frame[worst])
            share = affected_weight.sum() / total_weight
            yield f"{share:.0%} of this profile {problem}, most of all in {names}. {advice}."


def _mark_nodes(tree: CallTree, predicate: Callable[[Frame], bool]) -> Array:
    return np.array(list(map(predicate, tree.frames)), bool)[tree.frame]
