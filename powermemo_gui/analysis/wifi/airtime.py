"""The PHY rate and airtime of 802.11b, a, g, n, ac and ax frames."""

import numpy as np

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.radio_records import Phy

# Bits per subcarrier times the code rate, for MCS 0 to 13.
_DATA_BITS_BY_MCS = np.array([0.5, 1, 1.5, 2, 3, 4, 4.5, 5, 6, 20 / 3, 7.5, 25 / 3, 9, 10])
# Data subcarriers at 20, 40, 80, 160 and 320 MHz.
_SUBCARRIERS = np.array([52, 108, 234, 468, 468])
_AX_SUBCARRIERS = np.array([234, 468, 980, 1960, 3920])
# Long training fields, by the number of spatial streams.
_TRAINING_FIELDS = np.array([1, 1, 2, 4, 4, 6, 6, 8, 8])
_SERVICE_BITS = 16
_TAIL_BITS = 6
_SIGNAL_EXTENSION_US = 6
_LEGACY_OFDM_PREAMBLE_US = 20
_DSSS_LONG_PREAMBLE_US = 192
_DSSS_SHORT_PREAMBLE_US = 96
_DSSS_RATES_MBIT_S = (1, 2, 5.5, 11)


def compute_rate_mbit_s(frames: Array) -> Floats:
    """Return each frame's PHY rate, or NaN where it is not known."""
    bits_per_symbol, symbol_us = _compute_symbol_sizes(frames)
    is_unknown = (frames["phy"] == Phy.UNKNOWN) | (bits_per_symbol == 0)
    return np.where(is_unknown, np.nan, bits_per_symbol / symbol_us)


def compute_airtime_us(frames: Array) -> Floats:
    """Return the airtime of one attempt at each frame, or NaN where its rate is not known.

    A frame inside an aggregate takes only the time of its own bits.
    """
    phy = frames["phy"]
    frame_bits = 8.0 * frames["bytes"]
    rate_mbit_s = compute_rate_mbit_s(frames)
    bits_us = frame_bits / rate_mbit_s

    bits_per_symbol, symbol_us = _compute_symbol_sizes(frames)
    encoder_count = np.select(
        [phy == Phy.N, phy == Phy.AC], [np.ceil(rate_mbit_s / 300), np.ceil(rate_mbit_s / 600)], 1
    )
    total_bits = _SERVICE_BITS + frame_bits + _TAIL_BITS * encoder_count
    symbol_count = np.ceil(total_bits / np.where(rate_mbit_s > 0, bits_per_symbol, np.nan))
    training_count = _TRAINING_FIELDS[frames["streams"].clip(max=8)]
    ofdm_preamble_us = np.select(
        [phy == Phy.A_G, phy == Phy.AX],
        [_LEGACY_OFDM_PREAMBLE_US, 36 + 8 * training_count],
        32 + 4 * training_count,
    )
    ofdm_us = ofdm_preamble_us + symbol_count * symbol_us + _SIGNAL_EXTENSION_US * frames["at_2_4_ghz"]

    has_short_preamble = (frames["short_preamble"] > 0) & (rate_mbit_s > 1)
    dsss_preamble_us = np.where(has_short_preamble, _DSSS_SHORT_PREAMBLE_US, _DSSS_LONG_PREAMBLE_US)
    dsss_us = dsss_preamble_us + np.ceil(bits_us - 1e-9)
    return np.select([phy == Phy.B, frames["shares_preamble"] > 0], [dsss_us, bits_us], ofdm_us)


def estimate_airtime_us(size_bytes: Array, rate_mbit_s: Floats) -> Floats:
    """Return the airtime from the link's rate alone, assuming the basic preamble for that rate."""
    is_dsss = np.isin(rate_mbit_s, _DSSS_RATES_MBIT_S)
    preamble_us = np.where(is_dsss, _DSSS_LONG_PREAMBLE_US, _LEGACY_OFDM_PREAMBLE_US)
    return preamble_us + 8 * size_bytes / rate_mbit_s


def _compute_symbol_sizes(frames: Array) -> tuple[Floats, Floats]:
    """Return the data bits in each frame's OFDM symbol, and the symbol's duration in microseconds."""
    is_ax = frames["phy"] == Phy.AX
    width_index = np.log2(np.maximum(frames["width_mhz"], 20) / 20).astype(int).clip(max=4)
    subcarrier_count = np.where(is_ax, _AX_SUBCARRIERS[width_index], _SUBCARRIERS[width_index])
    stream_count = np.maximum(frames["streams"], 1)
    data_bits = subcarrier_count * _DATA_BITS_BY_MCS[frames["rate"].clip(max=13)] * stream_count
    symbol_us = np.where(is_ax, 12.8, 3.2) + frames["guard_ns"] / 1000
    # A legacy frame's `rate` is in units of 100 kbit/s, not an MCS, and its symbol lasts 4 µs.
    is_legacy = frames["phy"] <= Phy.A_G
    return (
        np.where(is_legacy, 0.4 * frames["rate"], np.floor(data_bits + 1e-9)),
        np.where(is_legacy, 4, symbol_us),
    )
