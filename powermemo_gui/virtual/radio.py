"""The virtual board's 802.11g radio. Its rate and retries follow the signal; its powers are invented."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from powermemo_gui.virtual.ground_truth import GroundTruth
from powermemo_gui.virtual.power_trace import TruePowerTrace
from powermemo_gui.virtual.tracer import ActivityTracer

UNATTENUATED_DBM = -30.0
QUIET_W = 0.04
_AWAKE_W = 0.3
_RECEIVING_W = 0.5
_SENDING_W = 0.95
_TAIL_NS = 180_000_000
# Rates in Mbit/s, each with the signal at which a tenth of its frames fail. For OFDM that is the standard's
# limit less 8 dB, since real radios are 5 to 10 dB better.
_RATES = (
    (54, -73),
    (48, -74),
    (36, -78),
    (24, -82),
    (18, -85),
    (12, -87),
    (9, -89),
    (6, -90),
    (2, -92),
    (1, -94),
)
_LINK_LOST_DBM = -96
_DB_PER_ERROR_DECADE = 2
_MAX_ATTEMPTS = 7
_ROAM_BELOW_DBM = -70
_ROAM_HYSTERESIS_DB = 6
_MAX_PAYLOAD_BYTES = 1448
_IP_TCP_HEADER_BYTES = 52
_FRAMING_BYTES = 54
# The wait for the medium, and the acknowledgement.
_INTERFRAME_NS = 150_000
_BEACON_PERIOD_NS = 102_400_000
_BEACON_NS = 1_000_000
_REPORT_PERIOD_NS = 250_000_000


@dataclass(eq=False)
class Transfer:
    """`owner` is a pid and its name. Every second segment is acknowledged."""

    task: int
    owner: tuple[int, str]
    remaining_bytes: int
    sent: bool
    on_complete: Callable[[], None]
    segments: int = 0


def _compute_airtime_us(bits: int, mbit_s: int) -> int:
    if mbit_s > 2:  # OFDM: preamble and signal extension, then 4 µs symbols with service and tail bits
        return 26 + 4 * math.ceil((bits + 22) / (4 * mbit_s))
    return 192 + bits // mbit_s  # DSSS with the long preamble


class Radio:
    """`schedule(delay_ns, action)` calls `action` with the host time after the delay."""

    def __init__(
        self,
        tracer: ActivityTracer,
        truth: GroundTruth,
        schedule: Callable[[int, Callable[[int], None]], None],
        seed: int,
    ) -> None:
        self.power_trace = TruePowerTrace(QUIET_W)
        self.attenuation_db: dict[str, float] = {}
        self._tracer = tracer
        self._truth = truth
        self._schedule = schedule
        self._random = Random(f"{seed} radio")
        self._transfers: deque[Transfer] = deque()
        self._is_busy = False
        self._ap = ""
        self._awake_until_ns = self._charged_until_ns = self._beacon_count = 0
        self._last_owner = (0, "")
        schedule(_BEACON_PERIOD_NS, self._receive_beacon)
        schedule(0, self._report_link)

    @property
    def signal_dbm(self) -> float:
        """The current access point's signal. The radio roams once that is weak and another clearly better."""
        signals_dbm = {ap: UNATTENUATED_DBM - loss_db for ap, loss_db in self.attenuation_db.items()}
        if not signals_dbm:
            signals_dbm = {"": UNATTENUATED_DBM}
        best_ap = max(signals_dbm, key=signals_dbm.__getitem__)
        current_dbm = signals_dbm.get(self._ap, -math.inf)
        if current_dbm < _LINK_LOST_DBM or (
            current_dbm < _ROAM_BELOW_DBM and signals_dbm[best_ap] > current_dbm + _ROAM_HYSTERESIS_DB
        ):
            self._ap = best_ap
        return signals_dbm[self._ap]

    def start_transfer(self, host_ns: int, transfer: Transfer) -> None:
        self._tracer.record_socket(host_ns, transfer.task)
        self._transfers.append(transfer)
        if not self._is_busy:
            self._serve_next_transfer(host_ns)

    def cancel_transfers(self, task: int) -> None:
        self._transfers = deque(transfer for transfer in self._transfers if transfer.task != task)

    def charge_tail(self, host_ns: int) -> None:
        """Charge the awake time up to `host_ns` to the process that used the radio last."""
        awake_ns = min(host_ns, self._awake_until_ns) - self._charged_until_ns
        if awake_ns > 0:
            self._truth.add_radio_interval(self._last_owner, awake_ns / 1e9, _AWAKE_W - QUIET_W, 0)
        self._charged_until_ns = max(self._charged_until_ns, host_ns)

    def _select_rate(self) -> tuple[int, float]:
        """Return the fastest usable rate in Mbit/s, and its frame error probability."""
        signal_dbm = self.signal_dbm
        mbit_s, threshold_dbm = next((rate for rate in _RATES if signal_dbm >= rate[1]), _RATES[-1])
        return mbit_s, min(0.1 * 10 ** ((threshold_dbm - signal_dbm) / _DB_PER_ERROR_DECADE), 0.9)

    def _serve_next_transfer(self, host_ns: int) -> None:
        self._is_busy = bool(self._transfers)
        if self._transfers and self.signal_dbm < _LINK_LOST_DBM:
            self._schedule(_BEACON_PERIOD_NS, self._serve_next_transfer)
        elif self._transfers:
            self._transfers.rotate(-1)
            transfer = self._transfers[-1]
            is_acknowledgement = transfer.segments == 2
            self._transmit_frame(
                host_ns,
                transfer,
                0 if is_acknowledgement else min(transfer.remaining_bytes, _MAX_PAYLOAD_BYTES),
            )

    def _transmit_frame(self, host_ns: int, transfer: Transfer, payload_bytes: int) -> None:
        sent = transfer.sent == bool(payload_bytes)
        (mbit_s, error_probability) = self._select_rate()
        bits = 8 * (payload_bytes + _IP_TCP_HEADER_BYTES + _FRAMING_BYTES)
        air_ns = 1000 * _compute_airtime_us(bits, mbit_s)
        power_w = _SENDING_W if sent else _RECEIVING_W
        end_ns = host_ns
        attempts = 0
        delivered = False
        while not delivered and attempts < _MAX_ATTEMPTS:
            start_ns = end_ns + _INTERFRAME_NS
            end_ns = start_ns + air_ns
            self.charge_tail(start_ns)
            self.power_trace.set_power(start_ns, power_w)
            self.power_trace.set_power(end_ns, _AWAKE_W)
            self._truth.add_radio_interval(transfer.owner, air_ns / 1e9, power_w - QUIET_W, QUIET_W)
            self._last_owner = transfer.owner
            self._charged_until_ns = end_ns
            self._awake_until_ns = end_ns + _TAIL_NS
            attempts += 1
            delivered = self._random.random() > error_probability
        self.power_trace.set_power(self._awake_until_ns, QUIET_W)
        record = partial(
            self._tracer.record_frame,
            transfer.task,
            sent,
            payload_bytes + _IP_TCP_HEADER_BYTES,
            bits // 8,
            mbit_s,
            attempts,
            delivered,
        )
        self._schedule(
            end_ns - host_ns,
            partial(self._complete_frame, transfer, payload_bytes if delivered else -1, record),
        )

    def _complete_frame(
        self, transfer: Transfer, payload_bytes: int, record: Callable[[int, float], None], host_ns: int
    ) -> None:
        record(host_ns, self.signal_dbm)
        if payload_bytes >= 0:
            transfer.remaining_bytes -= payload_bytes
            transfer.segments = transfer.segments + 1 if payload_bytes else 0
        if not transfer.remaining_bytes and transfer in self._transfers:
            self._transfers.remove(transfer)
            transfer.on_complete()
        self._serve_next_transfer(host_ns)

    def _receive_beacon(self, host_ns: int) -> None:
        self._beacon_count += self.signal_dbm >= _LINK_LOST_DBM
        if host_ns > self._awake_until_ns:
            self.power_trace.set_power(host_ns, _RECEIVING_W)
            self.power_trace.set_power(host_ns + _BEACON_NS, QUIET_W)
        self._schedule(_BEACON_PERIOD_NS, self._receive_beacon)

    def _report_link(self, host_ns: int) -> None:
        is_connected = self.signal_dbm >= _LINK_LOST_DBM
        self._tracer.record_link(
            host_ns,
            round(self.signal_dbm) if is_connected else None,
            self._select_rate()[0],
            self._beacon_count,
        )
        self._schedule(_REPORT_PERIOD_NS, self._report_link)
