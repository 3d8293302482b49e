"""What a target's Wi-Fi did, in its own clock. docs/run-file.md describes the fields."""

from enum import IntEnum

import numpy as np

TCP = 6


class Phy(IntEnum):
    UNKNOWN = 0
    B = 1
    A_G = 2
    N = 3
    AC = 4
    AX = 5


class WifiFrameKind(IntEnum):
    """Housekeeping, such as a beacon, goes on whether or not anything is sent."""

    DATA = 0
    MANAGEMENT = 1
    HOUSEKEEPING = 2


_FLOW = [("protocol", "u1"), ("local_port", "<u2"), ("remote_port", "<u2")]
# At the network device. `id` joins it to its frame, and is 0 where frames are not seen.
PACKET = np.dtype(
    [
        ("time_ns", "<i8"),
        ("id", "<u4"),
        ("sent", "u1"),
        ("bytes", "<i4"),
        ("header_bytes", "u1"),
        ("fragment", "u1"),
        *_FLOW,
    ]
)
# As it left the air. `rate` is an MCS, or for b, a and g in 100 kbit/s.
FRAME = np.dtype(
    [
        ("time_ns", "<i8"),
        ("id", "<u4"),
        ("sent", "u1"),
        ("bytes", "<i4"),
        ("kind", "u1"),
        ("phy", "u1"),
        ("rate", "<u2"),
        ("streams", "u1"),
        ("width_mhz", "<u2"),
        ("guard_ns", "<u2"),
        ("short_preamble", "u1"),
        ("at_2_4_ghz", "u1"),
        ("shares_preamble", "u1"),
        ("tries", "u1"),
        ("delivered", "u1"),
        ("signal_dbm", "i1"),
    ]
)
# A task used a socket. A remote port of 0 stands for any.
SOCKET = np.dtype([("time_ns", "<i8"), ("task", "<i4"), *_FLOW])
# As the driver reports it; NaN is not known. `heard` counts frames from the access point.
LINK = np.dtype(
    [
        ("time_ns", "<i8"),
        ("associated", "u1"),
        *(
            (name, "<f8")
            for name in ("signal_dbm", "tx_mbit_s", "rx_mbit_s", "heard", "tx_frames", "tx_retries")
        ),
        *((name, "<f4") for name in ("frequency_mhz", "width_mhz", "power_save")),
    ]
)
