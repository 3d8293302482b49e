"""Assigns packets to tasks by the sockets that the tasks used, and frames to tasks by their packets.

Indices use -1 for none. Appending a sentinel to an array, as in `np.r_[array, NO_TASK][index]`, maps that
index to the sentinel.
"""

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.radio_records import TCP, WifiFrameKind
from powermemo_gui.core.records import NO_TASK

# A buffer's address is soon reused, but no frame is queued for longer than this.
_MAX_QUEUE_DELAY_NS = 5 * 10**9
# The records of one frame's attempts at several rates are at most this far apart.
_MAX_RETRY_SPREAD_NS = 50_000
# An unmatched frame takes its owner only from packets this near.
_MAX_NEIGHBOUR_DISTANCE_NS = 200_000_000


def find_neighbours(keys: Ints, time_ns: Array, known_keys: Ints, known_ns: Array) -> tuple[Ints, Ints]:
    """Join each key and time with the known records of the same key, as of that time.

    Return the index of the last known record at or before it, and of the first after it; -1 for none.
    """
    known_count = len(known_keys)
    order = np.lexsort((np.r_[known_ns, time_ns], np.r_[known_keys, keys]))
    is_known = order < known_count
    preceding_known_count = np.empty(len(order), np.int64)
    preceding_known_count[order] = np.cumsum(is_known)
    position = preceding_known_count[known_count:]
    sorted_known = np.r_[-1, order[is_known], -1]
    before = sorted_known[position]
    after = sorted_known[position + 1]
    padded_keys = np.r_[known_keys, -1]
    return np.where(padded_keys[before] == keys, before, -1), np.where(padded_keys[after] == keys, after, -1)


def find_packet_owners(packets: Array, sockets: Array) -> Ints:
    """Return each packet's task, or `NO_TASK`.

    That is the task that last used its connection, or else the first to use it later. Failing both, the same
    rule is applied to its local port.
    """
    owner = np.full(len(packets), NO_TASK)
    socket_tasks = np.r_[sockets["task"], NO_TASK]
    for match_remote_port in (True, False):
        unowned = np.flatnonzero((owner == NO_TASK) & (packets["local_port"] > 0))
        before, after = find_neighbours(
            _compute_flow_keys(packets[unowned], match_remote_port),
            packets["time_ns"][unowned],
            _compute_flow_keys(sockets, match_remote_port),
            sockets["time_ns"],
        )
        owner[unowned] = socket_tasks[np.where(before >= 0, before, after)]

    # Only a datagram's first fragment has ports.
    is_later_fragment = packets["fragment"] > 0
    first_fragments = np.flatnonzero(packets["fragment"] == 0)
    keys = packets["protocol"].astype(np.int64) * 2 + packets["sent"]
    before, _ = find_neighbours(
        keys[is_later_fragment],
        packets["time_ns"][is_later_fragment],
        keys[first_fragments],
        packets["time_ns"][first_fragments],
    )
    owner[is_later_fragment] = np.r_[owner[first_fragments], NO_TASK][before]
    return owner


def match_frames_to_packets(frames: Array, packets: Array) -> Ints:
    """Return each data frame's packet, or -1. A packet precedes a sent frame and follows a received one."""
    frame_keys = frames["id"].astype(np.int64) * 2 + frames["sent"]
    packet_keys = packets["id"].astype(np.int64) * 2 + packets["sent"]
    before, after = find_neighbours(frame_keys, frames["time_ns"], packet_keys, packets["time_ns"])
    packet = np.where(frames["sent"], before, after)
    distance_ns = np.abs(np.r_[packets["time_ns"], 0][packet] - frames["time_ns"])
    packet[(distance_ns > _MAX_QUEUE_DELAY_NS) | (frames["kind"] != WifiFrameKind.DATA)] = -1
    # Only the nearest frame belongs to the packet, with its earlier attempts at other rates.
    nearest_ns = np.full(len(packets) + 1, _MAX_QUEUE_DELAY_NS)
    np.minimum.at(nearest_ns, packet, distance_ns)
    return np.where(distance_ns - nearest_ns[packet] < _MAX_RETRY_SPREAD_NS, packet, -1)


def find_frame_owners(frames: Array, packets: Array, packet_of_frame: Ints, packet_owner: Ints) -> Ints:
    """Return each frame's task, or `NO_TASK`.

    A driver that splits or merges packets leaves frames and packets unmatched. Such a frame has an owner only
    if the nearby unmatched packets on either side of it agree.
    """
    owner = np.r_[packet_owner, NO_TASK][packet_of_frame]
    unmatched_frames = np.flatnonzero((packet_of_frame < 0) & (frames["kind"] == WifiFrameKind.DATA))
    frame_count_of_packet = np.bincount(packet_of_frame + 1, minlength=len(packets) + 1)[1:]
    unmatched_packets = np.flatnonzero(frame_count_of_packet == 0)
    frame_ns = frames["time_ns"][unmatched_frames]
    packet_ns = packets["time_ns"][unmatched_packets]
    before, after = find_neighbours(
        frames["sent"][unmatched_frames].astype(int),
        frame_ns,
        packets["sent"][unmatched_packets].astype(int),
        packet_ns,
    )

    def mark_near(packet: Ints) -> Array:
        return (packet >= 0) & (np.abs(np.r_[packet_ns, 0][packet] - frame_ns) < _MAX_NEIGHBOUR_DISTANCE_NS)

    has_before = mark_near(before)
    has_after = mark_near(after)
    candidate_owners = np.r_[packet_owner[unmatched_packets], NO_TASK]
    owner_before = candidate_owners[before]
    owner_after = candidate_owners[after]
    owner[unmatched_frames] = np.select(
        [has_before & (~has_after | (owner_before == owner_after)), has_after & ~has_before],
        [owner_before, owner_after],
        NO_TASK,
    )
    return owner


def _compute_flow_keys(records: Array, match_remote_port: bool) -> Ints:
    """Pack the protocol, the local port and, if requested, a TCP connection's remote port into an integer."""
    remote_port = np.where((records["protocol"] == TCP) & match_remote_port, records["remote_port"], 0)
    protocol = records["protocol"].astype(np.int64)
    return protocol << 32 | records["local_port"].astype(np.int64) << 16 | remote_port
