"""A run's Wi-Fi traffic on run time: the packets and frames of each task."""

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog, BootLog, merge_boot_spans, merge_logged_spans
from powermemo_gui.analysis.wifi.airtime import compute_airtime_us, compute_rate_mbit_s, estimate_airtime_us
from powermemo_gui.analysis.wifi.owners import find_frame_owners, find_packet_owners, match_frames_to_packets
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.radio_records import LINK, WifiFrameKind
from powermemo_gui.core.records import NO_TASK, SpanKind
from powermemo_gui.core.spans import merge_spans, subtract_spans

_COMMON_FIELDS = [("task", "<i8"), ("sent", "?"), ("bytes", "<i8")]
# `bytes` is the size at the IP level. `goodput_bytes` is the payload's, or 0 if it was never acknowledged.
TIMED_PACKET = np.dtype([("time_s", "<f8"), *_COMMON_FIELDS, ("goodput_bytes", "<i8")])
TIMED_FRAME = np.dtype(
    [
        ("start_s", "<f8"),
        ("end_s", "<f8"),
        *_COMMON_FIELDS,
        ("mbit_s", "<f8"),
        ("tries", "<f8"),
        ("signal_dbm", "<f8"),
        ("is_data", "?"),
        ("estimated", "?"),
    ]
)
# Every field of a link record but its timestamp.
_LINK_FIELDS = (LINK.names or ())[1:]
LINK_REPORT = np.dtype([("time_s", "<f8"), *((name, LINK[name]) for name in _LINK_FIELDS)])
_MTU_BYTES = 1500
# The MAC and LLC headers, WPA2's fields and the checksum.
_FRAME_OVERHEAD_BYTES = 54
_SLOWEST_OFDM_MBIT_S = 6.0
# How long after a frame the driver may report it.
_MAX_REPORT_DELAY_S = 0.05
# How long after the driver gets a packet its frame may start.
_MAX_QUEUE_DELAY_S = 0.2


class Traffic:
    """The packets, frames and link reports of all boots. Spans have the shape (n, 2)."""

    def __init__(self, log: ActivityLog) -> None:
        boots = [boot for boot in log.boots if boot.activity.boot.packets]
        # Whether any boot recorded packets.
        self.is_recorded = bool(boots)
        # `LINK_REPORT` records.
        self.link_reports = _concatenate_records(
            [_read_link_reports(boot) for boot in log.boots], LINK_REPORT
        )
        boot_traffic = [_read_boot_traffic(boot, self.link_reports) for boot in boots]
        # `TIMED_PACKET` records.
        self.packets = _concatenate_records([packets for packets, _ in boot_traffic], TIMED_PACKET)
        frames = _concatenate_records([frames for _, frames in boot_traffic], TIMED_FRAME)
        # `TIMED_FRAME` records, in time order. No two overlap.
        self.frames = _remove_overlaps(frames[np.argsort(frames["end_s"], kind="stable")])
        self.lost_s = merge_spans([_find_lost_spans(boot) for boot in boots])
        # The spans in which no packet can have been missed.
        self.observed_s = subtract_spans(merge_logged_spans(boots), self.lost_s)
        self.suspended_s = merge_boot_spans(boots, SpanKind.SUSPENDED)


def _concatenate_records(parts: list[Array], dtype: np.dtype[np.void]) -> Array:
    return np.concatenate([np.empty(0, dtype), *parts])


def _make_records(dtype: np.dtype[np.void], **fields: Array | float) -> Array:
    """Return a structured array of `fields`, with scalars broadcast."""
    records = np.zeros(np.broadcast(*fields.values()).size, dtype)
    for name, values in fields.items():
        records[name] = values
    return records


def _read_link_reports(boot: BootLog) -> Array:
    links = boot.activity.links
    fields = {name: links[name] for name in _LINK_FIELDS}
    return _make_records(
        LINK_REPORT, time_s=boot.time_transform.timestamps_to_run_time(links["time_ns"]), **fields
    )


def _find_lost_spans(boot: BootLog) -> Floats:
    """Return when packets were lost. With the kernel module, any lost record may have been a packet."""
    if boot.activity.boot.packets == "module":
        return merge_boot_spans([boot], SpanKind.PACKETS_LOST, SpanKind.LOST)
    return merge_boot_spans([boot], SpanKind.PACKETS_LOST)


def _read_boot_traffic(boot: BootLog, link_reports: Array) -> tuple[Array, Array]:
    """Return the boot's `TIMED_PACKET` and `TIMED_FRAME` records."""
    packets = boot.activity.packets
    frames = boot.activity.frames[boot.activity.frames["kind"] != WifiFrameKind.HOUSEKEEPING]
    packet_of_frame = match_frames_to_packets(frames, packets)
    packet_owner = find_packet_owners(packets, boot.activity.sockets)
    frame_owner = find_frame_owners(frames, packets, packet_of_frame, packet_owner)
    packet_task = np.where(packet_owner < 0, NO_TASK, packet_owner + boot.first_task)
    frame_task = np.where(frame_owner < 0, NO_TASK, frame_owner + boot.first_task)

    # A packet that the kernel split or merged is several segments on the air, each with its headers.
    header_bytes = packets["header_bytes"].astype(np.int64)
    payload_bytes = np.maximum(packets["bytes"] - header_bytes, 0)
    segment_counts = np.maximum(-(-payload_bytes // (_MTU_BYTES - header_bytes)), 1)  # ceiling division
    size_bytes = payload_bytes + segment_counts * header_bytes
    has_frame = np.bincount(packet_of_frame + 1, minlength=len(packets) + 1)[1:] > 0
    was_delivered = np.bincount(packet_of_frame + 1, frames["delivered"], len(packets) + 1)[1:] > 0
    has_failed = has_frame & ~was_delivered
    timed_packets = _make_records(
        TIMED_PACKET,
        time_s=boot.time_transform.timestamps_to_run_time(packets["time_ns"]),
        task=packet_task,
        sent=packets["sent"],
        bytes=size_bytes,
        goodput_bytes=payload_bytes * ~has_failed,
    )

    timed_frames = []
    is_data = frames["kind"] == WifiFrameKind.DATA
    for is_sent in (False, True):
        packet_mask = timed_packets["sent"] == is_sent
        frame_mask = frames["sent"] == is_sent
        # Some drivers report only a few of one direction's frames to mac80211, or none.
        if 2 * frames["bytes"][frame_mask & is_data].sum() < size_bytes[packet_mask].sum():
            timed_frames.append(
                _estimate_frames(
                    timed_packets[packet_mask], segment_counts[packet_mask], is_sent, link_reports
                )
            )
            frame_mask &= ~is_data
        timed_frames.append(
            _time_frames(frames[frame_mask], frame_task[frame_mask], boot, is_sent, link_reports)
        )
    return timed_packets, _concatenate_records(timed_frames, TIMED_FRAME)


def _get_link_rate_mbit_s(link_reports: Array, is_sent: bool, time_s: Floats) -> Floats:
    """Return the last reported rate at each time, or the slowest OFDM rate if none was ever reported."""
    rates_mbit_s = link_reports["tx_mbit_s" if is_sent else "rx_mbit_s"]
    is_known = rates_mbit_s > 0
    if not is_known.any():
        return np.full(len(time_s), _SLOWEST_OFDM_MBIT_S)
    last_report = np.maximum(np.searchsorted(link_reports["time_s"][is_known], time_s) - 1, 0)
    return rates_mbit_s[is_known][last_report]


def _time_frames(frames: Array, task: Ints, boot: BootLog, is_sent: bool, link_reports: Array) -> Array:
    """Return the `TIMED_FRAME` records of recorded frames, each of which ends at its timestamp."""
    end_s = boot.time_transform.timestamps_to_run_time(frames["time_ns"])
    rate_mbit_s = compute_rate_mbit_s(frames)
    is_estimated = np.isnan(rate_mbit_s)
    rate_mbit_s[is_estimated] = _get_link_rate_mbit_s(link_reports, is_sent, end_s[is_estimated])
    airtime_us = np.where(
        is_estimated, estimate_airtime_us(frames["bytes"], rate_mbit_s), compute_airtime_us(frames)
    )
    # Only the last attempt at a received frame was received.
    attempt_count = np.maximum(frames["tries"], 1) if is_sent else 1
    return _make_records(
        TIMED_FRAME,
        start_s=end_s - airtime_us * attempt_count / 1e6,
        end_s=end_s,
        task=task,
        sent=is_sent,
        bytes=frames["bytes"],
        mbit_s=rate_mbit_s,
        tries=frames["tries"],
        signal_dbm=np.where(frames["signal_dbm"] < 0, frames["signal_dbm"], np.nan),
        is_data=frames["kind"] == WifiFrameKind.DATA,
        estimated=is_estimated,
    )


def _estimate_frames(packets: Array, segment_counts: Ints, is_sent: bool, link_reports: Array) -> Array:
    """Return one `TIMED_FRAME` record for each packet.

    A sent packet is transmitted once those before it have been. A received one ends at its timestamp.
    """
    time_s = packets["time_s"]
    size_bytes = packets["bytes"] + segment_counts * _FRAME_OVERHEAD_BYTES
    rate_mbit_s = _get_link_rate_mbit_s(link_reports, is_sent, time_s)
    airtime_s = segment_counts * estimate_airtime_us(size_bytes / segment_counts, rate_mbit_s) / 1e6
    end_s = time_s
    if is_sent:
        # A FIFO queue: end[i] = max(end[i - 1], time[i]) + airtime[i], in closed form.
        cumulative_s = np.cumsum(airtime_s)
        end_s = cumulative_s + np.maximum.accumulate(time_s - cumulative_s + airtime_s)
        end_s = np.minimum(end_s, time_s + airtime_s + _MAX_QUEUE_DELAY_S)
    return _make_records(
        TIMED_FRAME,
        start_s=end_s - airtime_s,
        end_s=end_s,
        task=packets["task"],
        sent=is_sent,
        bytes=size_bytes,
        mbit_s=rate_mbit_s,
        tries=np.nan,
        signal_dbm=np.nan,
        is_data=True,
        estimated=True,
    )


def _remove_overlaps(frames: Array) -> Array:
    """Move each frame back, in place, to end by the start of the next. Drivers report frames in batches."""
    reported_end_s = frames["end_s"].copy()
    airtime_s = frames["end_s"] - frames["start_s"]
    # end[i] = min(reported_end[i], end[i + 1] - airtime[i + 1]), in closed form.
    cumulative_s = np.cumsum(airtime_s)
    end_s = cumulative_s + np.minimum.accumulate((reported_end_s - cumulative_s)[::-1])[::-1]
    end_s = np.maximum.accumulate(np.maximum(end_s, reported_end_s - _MAX_REPORT_DELAY_S))
    frames["end_s"] = end_s
    frames["start_s"] = np.maximum(end_s - airtime_s, np.r_[-np.inf, end_s[:-1]])
    return frames
