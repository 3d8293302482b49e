"""One log against one signal: a clock map with its error bound, or the reason why there is none."""

from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from powermemo_gui.analysis.alignment.load import Load
from powermemo_gui.analysis.alignment.refinement import Match, Rejection, refine_guess
from powermemo_gui.analysis.alignment.search import Guess, Search
from powermemo_gui.runfile.signal import Signal

_MAX_GUESSES = 3
# Among several weightings of a load, a few edges would match by chance.
_ALTERNATIVE_MIN_Z_SCORE = 6
# A clear match may overrule a driver's estimate of its own latency by this much.
_LATENCY_TOLERANCE_S = 1.0


@dataclass(frozen=True)
class Undecided:
    """`offsets_ns` fit about equally well. Each would be added to the log's times to give the meter's."""

    reason: str
    offsets_ns: tuple[int, ...] = ()


def match_by_search(load: Load, signal: Signal, probed: Guess | None) -> Match | Undecided:
    """Search `signal`, on its own clock, for `load`. `probed` serves where the data leave a choice."""
    if not len(load.time_s):
        return Undecided("the log shows no change in activity")
    extremes = signal.compute_statistics(signal.get_local_extent_s())
    if not extremes.maximum[0] > extremes.minimum[0]:
        return Undecided("the power never changes")
    search = Search(load, signal)
    result = _search_match(search, load, signal, probed)
    if probed and not isinstance(result, Match):
        nearby = refine_guess(load, signal, probed)
        if isinstance(nearby, Match) and _is_consistent(nearby, probed, 0.0):
            return nearby
    if isinstance(result, Match):
        return result
    if result:
        return Undecided(
            "they match only in part or only roughly, as with two runs of one script, or a meter that "
            "repeats readings"
        )
    if search.rivals:
        base_ns = signal.samples.origin_ns - load.origin_ns
        offsets_ns = tuple(base_ns + round(round(rival.shift_s, 4) * 1e9) for rival in search.rivals)
        return Undecided("the load repeats, so several offsets fit equally well", offsets_ns)
    return Undecided(
        "the power does not follow the activity at any offset: it is flat, too coarse, or from another run"
    )


def match_near_guess(load: Load, signal: Signal, guess: Guess) -> Match | Undecided:
    """Match `signal` with `load` near `guess`, without a search."""
    result = refine_guess(load, signal, guess)
    if isinstance(result, Match) and _is_consistent(result, guess, _LATENCY_TOLERANCE_S):
        return result
    return Undecided("the signal does not follow the log at the expected offset")


def _search_match(
    search: Search, load: Load, signal: Signal, probed: Guess | None
) -> Match | Rejection | None:
    """Refine the guesses for `load`, or for the first of its alternatives that has any. None if none has."""
    for candidate in chain([load], () if probed else load.generate_alternatives()):
        min_z_score = 0 if candidate is load else _ALTERNATIVE_MIN_Z_SCORE
        has_guess = False
        for guess in islice(search.generate_guesses(candidate, min_z_score), _MAX_GUESSES):
            has_guess = True
            result = refine_guess(candidate, signal, guess)
            if result is Rejection.PARTIAL:  # a guess from coarser bins would only hide that
                return result
            if isinstance(result, Match) and _is_consistent(result, probed, _LATENCY_TOLERANCE_S):
                return Rejection.PARTIAL if _merges_rivals(result, search, candidate, signal) else result
        if has_guess:
            return Rejection.INSIGNIFICANT
    return None


def _merges_rivals(match: Match, search: Search, load: Load, signal: Signal) -> bool:
    """Return whether `match` is a compromise between offsets that each hold for part of the run.

    That is so where a meter skipped a little time. Coarse bins take the two offsets for a slow filter.
    """
    shift_s = match.shift.shift_s.mean()
    nearby = [rival for rival in search.rivals if abs(rival.shift_s - shift_s) < 2 * match.error_s]
    if len(nearby) < 2:
        return False
    return any(refine_guess(load, signal, rival) is Rejection.PARTIAL for rival in nearby)


def _is_consistent(match: Match, probed: Guess | None, tolerance_s: float) -> bool:
    if not probed:
        return True
    expected_s = probed.shift_s + probed.drift * (match.shift.knots_s - probed.load_s)
    difference_s = np.abs(match.shift.shift_s - expected_s).max()
    return bool(difference_s <= probed.within_s + match.error_s + tolerance_s)
