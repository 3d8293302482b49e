"""The durations are from ns-3's TxDurationTest, and the rates from the standard's tables."""

import struct

import numpy as np
import pytest

from powermemo_gui.analysis.wifi.airtime import compute_airtime_us, compute_rate_mbit_s
from powermemo_gui.devices.protocols import merge_updates
from powermemo_gui.target.protocol.decoder import LogDecoder
from powermemo_gui.target.protocol.slots import RecordKind
from tests.support.logs import END, SLOTS, START, encode_chunk, encode_slot

LEGACY = 1
HT = 2
VHT = 3
HE = 4
SHORT_PREAMBLE = 0x40000
AT_2_4_GHZ = 0x80000
IN_AGGREGATE = 0x100000


def decode_frame(size, phy, index, width_mhz=20, guard=0, streams=1, flags=0, tries=1):
    """As the module records it. hwsim never retries and has no 802.11ax rates, so no guest can."""
    words = flags | 0x88, index | streams << 16 | phy << 20 | guard << 24, width_mhz | tries << 16 | 186 << 24
    record = encode_slot(5, RecordKind.FRAME, size, 1) + struct.pack("<4I", *words, RecordKind.TEXT << 24)
    log = (
        encode_chunk(START, 1, b"module 1 module") + encode_chunk(SLOTS, 0, record, 0) + encode_chunk(END, 9)
    )
    return np.concatenate(
        [activity.frames for activity in merge_updates([LogDecoder("target").decode_segment(log)]).activity]
    )


@pytest.mark.parametrize(
    ("frame", "expected_us"),
    [
        ((14, LEGACY, 10), 304),
        ((14, LEGACY, 10, 20, 0, 1, SHORT_PREAMBLE), 304),
        ((1024, LEGACY, 20, 20, 0, 1, SHORT_PREAMBLE), 4192),
        ((1024, LEGACY, 55), 1682),
        ((1024, LEGACY, 110, 20, 0, 1, SHORT_PREAMBLE), 841),
        ((1536, LEGACY, 110, 20, 0, 1, AT_2_4_GHZ), 1310),
        ((1536, LEGACY, 540), 248),
        ((76, LEGACY, 540), 32),
        ((14, LEGACY, 540), 24),
        ((1536, LEGACY, 540, 20, 0, 1, AT_2_4_GHZ), 254),
        ((1536, HT, 7), 228),
        ((76, HT, 7), 48),
        ((1536, HT, 0, 20, 1), 1742.4),
        ((1536, HT, 7, 40), 128),
        ((1536, VHT, 8), 196),
        ((1536, VHT, 0, 80), 460),
        ((1536, VHT, 9, 80, 1), 64.8),
        ((1536, HE, 0), 1485.6),
        ((1536, HE, 0, 80, 2), 460),
        ((1536, HE, 11), 139.2),
        ((1300, HT, 7, 20, 0, 1, IN_AGGREGATE), 8 * 1300 / 65),
    ],
)
def test_airtime_matches_ns3(frame, expected_us):
    assert compute_airtime_us(decode_frame(*frame)) == pytest.approx([expected_us])


@pytest.mark.parametrize(
    ("rate", "mbit_s"),
    [((HT, 15, 40, 1), 300), ((VHT, 9, 80, 1, 2), 866.7), ((HE, 11, 80, 0, 2), 1201), ((HE, 0, 20, 1), 8.1)],
)
def test_phy_rate_and_retries_are_decoded(rate, mbit_s):
    frames = decode_frame(1500, *rate, tries=3)
    assert compute_rate_mbit_s(frames) == pytest.approx([mbit_s], abs=0.06)
    assert frames[["tries", "signal_dbm"]].tolist() == [(3, -70)]
