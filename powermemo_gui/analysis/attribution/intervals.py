"""What the fitted model changes about the energy of intervals, such as wake-ups, that no one thread owns."""

import numpy as np

from powermemo_gui.analysis.attribution.accounts import FittedAccount
from powermemo_gui.analysis.attribution.checkpoints import SparseCheckpoints
from powermemo_gui.analysis.attribution.split import Attribution
from powermemo_gui.core.arrays import Floats, Ints
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.time_range import TimeRange


class LagCorrection:
    """Moves energy from the intervals between `cuts_s` in which it was measured to those that caused it."""

    def __init__(self, attribution: Attribution, cuts_s: Floats) -> None:
        self._chunks = attribution.chunks
        self._accounts = [account for account in attribution.accounts if isinstance(account, FittedAccount)]
        self._cuts_s = cuts_s
        self._checkpoints = SparseCheckpoints(self._chunks, (2, len(cuts_s) - 1), self._correct_chunk)

    def get_changes(self, span: TimeRange, progress: Progress) -> Floats:
        """Return what to add to each interval's energy in `span`, and to its rails' summed measured time."""
        return self._checkpoints.get_sums(span, progress, "Attributing energy")

    def compute_remainder_j(self, span: TimeRange) -> float:
        """Return the energy in `span` that the changes take away and give to no interval."""
        return sum(account.compute_remainder_j(span) for account in self._accounts)

    def _correct_chunk(self, chunk: TimeRange, span: TimeRange) -> tuple[Ints, Floats]:
        window = self._chunks.get_window(chunk)
        nearby_s = self._cuts_s[slice(*self._cuts_s.searchsorted(window.cuts_s[[0, -1]]))]
        window = window.split_at(nearby_s, np.zeros(len(nearby_s), np.int32))
        cuts_s = window.cuts_s.clip(span.start_s, span.end_s)
        changes = np.zeros((2, len(window.cpu)))
        for account in self._accounts:
            caused = account.assign_energy(window, account.compute_power(window), chunk, span)
            changes += [caused.energy_j, caused.exposure_s]
            changes -= account.source.integrate(cuts_s)
            if account.radio:
                changes[0] += account.radio.compute_energy_j(cuts_s)
        interval = self._cuts_s.searchsorted(window.cuts_s[:-1], "right") - 1
        return interval.clip(0, len(self._cuts_s) - 2), changes
