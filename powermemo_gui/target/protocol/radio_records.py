"""The log's Wi-Fi records as arrays. `kernel_module/powermemo.h` and `linux/nl80211.h` give their layout."""

import math
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.radio_records import FRAME, LINK, PACKET, SOCKET, Phy, WifiFrameKind
from powermemo_gui.target.protocol.chunks import Chunk
from powermemo_gui.target.protocol.slots import SlotRecords

_LEGACY, _HT, _VHT, _HE = range(1, 5)
_DSSS_RATES = (10, 20, 55, 110)
_MANAGEMENT = 0
_DATA = 2
_BEACON = 8
_NO_BODY = 4

_STATION = 0x1000
_FREQUENCY = 38
_POWER_SAVE = 93
_WIDTH = 159
_SIGNAL, _TX_RATE, _RX_PACKETS, _TX_PACKETS, _TX_RETRIES, _RX_RATE, _BEACONS = (
    _STATION | attribute for attribute in (7, 8, 9, 10, 11, 14, 29)
)
_RATE_32 = 5
_RATE_16 = 1
_WIDTHS_MHZ = {0: 20, 1: 20, 2: 40, 3: 80, 4: 160, 5: 160, 6: 5, 7: 10, 13: 320}


def _extract_bits(word: Array, low: int, count: int = 1) -> Array:
    return word >> low & (1 << count) - 1


def _build_rows(dtype: np.dtype[np.void], records: SlotRecords, **fields: Array) -> Array:
    rows = np.zeros(len(records.time_ns), dtype)
    for name, values in (fields | {"time_ns": records.time_ns}).items():
        rows[name] = values
    return rows


def decode_packets(records: SlotRecords) -> Array:
    ports, details, _ = records.words.T
    return _build_rows(
        PACKET,
        records,
        id=records.arg,
        bytes=records.tid,
        local_port=_extract_bits(ports, 16, 16),
        remote_port=_extract_bits(ports, 0, 16),
        protocol=_extract_bits(details, 0, 8),
        header_bytes=_extract_bits(details, 8, 8),
        sent=_extract_bits(details, 16),
        fragment=_extract_bits(details, 17),
    )


def decode_sockets(records: SlotRecords, task: Ints) -> Array:
    ports = {
        "local_port": _extract_bits(records.arg, 16, 16),
        "remote_port": _extract_bits(records.arg, 0, 16),
    }
    return _build_rows(SOCKET, records, task=task, protocol=records.words[:, 0], **ports)


def decode_frames(records: SlotRecords) -> Array:
    flags, rate, details = records.words.T
    family = _extract_bits(flags, 2, 2)
    subtype = _extract_bits(flags, 4, 4)
    index = _extract_bits(rate, 0, 16)
    encoding = _extract_bits(rate, 20, 4)
    guard = _extract_bits(rate, 24, 2)
    kinds = [(family == _DATA) & (subtype & _NO_BODY == 0), (family == _MANAGEMENT) & (subtype != _BEACON)]
    legacy = np.where(np.isin(index, _DSSS_RATES), Phy.B, Phy.A_G)
    return _build_rows(
        FRAME,
        records,
        id=records.arg,
        bytes=records.tid,
        kind=np.select(kinds, [WifiFrameKind.DATA, WifiFrameKind.MANAGEMENT], WifiFrameKind.HOUSEKEEPING),
        phy=np.select(
            [encoding == known_encoding for known_encoding in (_LEGACY, _HT, _VHT, _HE)],
            [legacy, Phy.N, Phy.AC, Phy.AX],
        ),
        # An 802.11n MCS index also encodes the stream count, with 8 indices per stream.
        rate=np.where(encoding == _HT, index % 8, index),
        streams=np.where(encoding == _HT, index // 8 + 1, np.maximum(_extract_bits(rate, 16, 4), 1)),
        guard_ns=np.where(encoding == _HE, 800 << guard, 800 >> guard),
        width_mhz=np.maximum(_extract_bits(details, 0, 16), 20),
        tries=_extract_bits(details, 16, 8),
        signal_dbm=_extract_bits(details, 24, 8).astype(np.int8),
        sent=_extract_bits(flags, 16),
        delivered=_extract_bits(flags, 17),
        short_preamble=_extract_bits(flags, 18),
        at_2_4_ghz=_extract_bits(flags, 19),
        shares_preamble=_extract_bits(flags, 20),
    )


def decode_links(chunks: Sequence[Chunk], byte_order: str) -> Array:
    return np.array([_decode_link(chunk, byte_order) for chunk in chunks], LINK)


def _parse_attributes(data: bytes, byte_order: str) -> Iterator[tuple[int, bytes]]:
    """Yield the type and payload of each netlink attribute."""
    offset = 0
    while offset + 4 <= len(data):
        size, kind = struct.unpack_from(f"{byte_order}HH", data, offset)
        yield kind, data[offset + 4 : offset + size]
        offset += max(size + -size % 4, 4)


def _decode_link(chunk: Chunk, byte_order: str) -> tuple[float, ...]:
    """Return one row of `LINK`. A missing attribute gives NaN."""
    attributes = dict(_parse_attributes(bytes(chunk.payload), byte_order))

    def read_integer(data: bytes | None) -> float:
        return int.from_bytes(data[:8], "little" if byte_order == "<" else "big") if data else math.nan

    def read_rate_mbit_s(kind: int) -> float:
        rate = dict(_parse_attributes(attributes.get(kind, b""), byte_order))
        return read_integer(rate.get(_RATE_32) or rate.get(_RATE_16)) / 10

    signal = read_integer(attributes.get(_SIGNAL))
    counts = [
        read_integer(attributes[attribute])
        for attribute in (_RX_PACKETS, _BEACONS)
        if attribute in attributes
    ]
    return (
        chunk.time_ns,
        any(kind & _STATION for kind in attributes),
        signal - 256 if 128 <= signal < 256 else math.nan,
        read_rate_mbit_s(_TX_RATE),
        read_rate_mbit_s(_RX_RATE),
        sum(counts) if counts else math.nan,
        *(read_integer(attributes.get(attribute)) for attribute in (_TX_PACKETS, _TX_RETRIES, _FREQUENCY)),
        _WIDTHS_MHZ.get(read_integer(attributes.get(_WIDTH)), math.nan),  # type: ignore[call-overload]
        read_integer(attributes.get(_POWER_SAVE)),
    )
