"""What a rail's fitted model expects the meter to show, beside what it showed."""

import numpy as np

from powermemo_gui.analysis.activity.schedule import IDLE
from powermemo_gui.analysis.attribution.accounts import FittedAccount
from powermemo_gui.analysis.attribution.checkpoints import Chunks
from powermemo_gui.analysis.attribution.split import Attribution
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.time_range import TimeRange


class RailPrediction:
    """Rails inside this one are taken out of both the prediction and the measurement."""

    def __init__(self, attribution: Attribution, account: FittedAccount) -> None:
        self.rail = account.source.rail
        self._chunks: Chunks = attribution.chunks
        self._account = account
        self._response = attribution.fits[self.rail.name].response

    def compute_energy_j(self, edges_s: Floats, progress: Progress) -> Floats:
        """Return the measured and the predicted energy between the ascending `edges_s`, indexed [which, bin].

        A bin is NaN if it has a gap, or if over a tenth of it has an unknown CPU or sleep.
        """
        span = TimeRange(edges_s[0], edges_s[-1])
        predicted_j = np.zeros(len(edges_s) - 1)
        known_s = np.zeros(len(edges_s) - 1)
        for _, part in self._chunks.find_overlaps(span):
            progress("Predicting power", (part.start_s - span.start_s) / span.length_s)
            first = int(edges_s.searchsorted(part.start_s, "right")) - 1
            last = int(edges_s.searchsorted(part.end_s))
            part_edges_s = edges_s[first : last + 1].clip(part.start_s, part.end_s)
            window = self._chunks.get_window(part)
            power = self._account.compute_power(window)
            predicted_j[first:last] += self._account.predict_energy_j(
                window, power, part_edges_s, self._response
            )
            running_s = np.r_[0, np.cumsum(np.diff(window.cuts_s) * (power.state >= IDLE))]
            known_s[first:last] += np.diff(np.interp(part_edges_s, window.cuts_s, running_s))
        measured_j, measured_s = self._account.source.integrate(edges_s)
        length_s = np.diff(edges_s)
        is_known = (known_s > 0.9 * length_s) & (measured_s > length_s * (1 - 1e-4))
        return np.where(is_known, [measured_j, predicted_j], np.nan)


def list_predictions(attribution: Attribution) -> list[RailPrediction]:
    """Return a prediction for each rail that `attribution` fitted."""
    accounts = (account for account in attribution.accounts if isinstance(account, FittedAccount))
    return [RailPrediction(attribution, account) for account in accounts]
