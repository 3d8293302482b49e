"""The 16-byte records of `kernel_module/powermemo.h`, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.target.protocol.chunks import Chunk, DamagedLog

TID_BITS = 24
TID_MASK = (1 << TID_BITS) - 1
_TEXT_BYTES = 12
_MAX_TEXT_SLOTS = 9


class RecordKind(IntEnum):
    SWITCH = 1
    TEXT = 2
    FORK = 3
    THREAD = 4
    NAME = 5
    FOUND = 6
    EXEC = 7
    EXIT = 8
    BEGIN = 9
    END = 10
    SHELL_BEGIN = 11
    SHELL_END = 12
    LOST = 13
    REGAINED = 14
    SUSPEND = 15
    RESUME = 16
    SLEPT = 17
    MARKS_LOST = 18
    PACKETS_LOST = 19
    POWER_LOST = 20
    LABEL = 21
    POWER = 22
    PACKET = 23
    FRAME = 24
    SOCKET = 25


@dataclass(frozen=True, eq=False)
class SlotRecords:
    """Columns of records. `text` indexes `texts`. Wi-Fi records have three `words` instead of a text."""

    time_ns: Ints
    cpu: Ints
    tid: Ints
    arg: Ints
    kind: Ints
    text: Ints
    texts: Sequence[bytes]
    words: Array

    def to_rows(self) -> list[tuple[int, int, int, int, int, bytes]]:
        """Return (time_ns, cpu, kind, tid, arg, text) for each record."""
        columns = (column.tolist() for column in (self.time_ns, self.cpu, self.kind, self.tid, self.arg))
        return list(zip(*columns, (self.texts[index] for index in self.text.tolist()), strict=True))


class SlotBuffer:
    """Slots in the order of the log, where a record's text follows it."""

    def __init__(self, words: Array, cpu: Ints, byte_order: str) -> None:
        """`words` has a row of four 32-bit words for each slot, still in the target's byte `order`."""
        self._words = words
        self._cpu = cpu
        self._byte_order = byte_order
        self._time_ns = words.view(f"{byte_order}i8")[:, 0]
        self._kind = words.view(np.uint8)[:, 15 if byte_order == "<" else 12].copy()

    @classmethod
    def create_empty(cls) -> SlotBuffer:
        return cls(np.empty((0, 4), np.uint32), np.empty(0, np.uint16), "<")

    def concatenate_chunks(self, chunks: Sequence[Chunk], byte_order: str) -> SlotBuffer:
        if any(len(chunk.payload) % 16 for chunk in chunks):
            raise DamagedLog("a SLOTS chunk's size is not a multiple of 16 bytes")
        data = b"".join([self._words.tobytes(), *(chunk.payload for chunk in chunks)])
        cpus = np.array([chunk.cpu for chunk in chunks], np.uint16)
        cpu = np.r_[self._cpu, np.repeat(cpus, [len(chunk.payload) // 16 for chunk in chunks])]
        return SlotBuffer(np.frombuffer(data, f"{byte_order}u4").reshape(-1, 4), cpu, byte_order)

    def split_off(self, time_ns: int, except_kind: RecordKind) -> SlotBuffer:
        """Remove and return the records at or after `time_ns`, other than those of `except_kind`."""
        heads = np.flatnonzero(
            (self._time_ns >= time_ns) & (self._kind != RecordKind.TEXT) & (self._kind != except_kind)
        )
        lengths = 1 + self._count_text_slots(heads)
        rows = np.repeat(heads - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
        self._kind[rows] = 0
        return SlotBuffer(self._words[rows], self._cpu[rows], self._byte_order)

    def select_records(self, first: RecordKind, last: RecordKind) -> SlotRecords:
        """Return the records of the kinds from `first` to `last`, sorted by time. Raises `DamagedLog`."""
        rows = np.flatnonzero((self._kind >= first) & (self._kind <= last))
        rows = rows[np.argsort(self._time_ns[rows], kind="stable")]
        words = self._words.take(rows, axis=0)
        time_ns = words.view(f"{self._byte_order}i8")[:, 0].astype(np.int64)
        if len(rows) and time_ns[0] < 0:
            raise DamagedLog(f"a record has the negative time {time_ns[0]} ns")
        text, texts = (
            (np.zeros(0, int), [])
            if last == RecordKind.SWITCH or first >= RecordKind.POWER
            else self._read_texts(rows)
        )
        wifi_rows = rows if first >= RecordKind.PACKET else rows[:0]
        following = self._words.take(wifi_rows + 1, axis=0, mode="clip")
        tid = words[:, 3] & TID_MASK
        arg = words[:, 2].astype(np.uint32)
        return SlotRecords(
            time_ns,
            self._cpu[rows],
            tid,
            arg,
            self._kind[rows],
            text,
            texts,
            following[:, :3].astype(np.uint32),
        )

    def _count_text_slots(self, heads: Ints) -> Ints:
        """Return the number of TEXT slots that follow each record in `heads`."""
        is_text = np.r_[self._kind == RecordKind.TEXT, False] if len(heads) else np.empty(0, bool)
        counts = np.zeros(len(heads), np.int64)
        continuing = np.arange(len(heads))
        for count in range(1, _MAX_TEXT_SLOTS + 1):
            continuing = continuing[is_text[heads[continuing] + count]]
            counts[continuing] = count
        return counts

    def _read_texts(self, heads: Ints) -> tuple[Ints, list[bytes]]:
        """Return each record's index into the list of distinct texts, and that list."""
        counts = self._count_text_slots(heads)
        text_indices = np.zeros(len(heads), np.int64)
        texts = [b""]
        for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
            selected = np.flatnonzero(counts == count)
            words = self._words.take(heads[selected, None] + np.arange(1, count + 1), axis=0)[..., :3]
            record_texts = (
                words.reshape(len(selected), -1).copy().view(f"S{count * _TEXT_BYTES}")[:, 0].tolist()
            )
            distinct = {text: len(texts) + index for index, text in enumerate(dict.fromkeys(record_texts))}
            text_indices[selected] = list(map(distinct.__getitem__, record_texts))
            texts += distinct
        return text_indices, texts
