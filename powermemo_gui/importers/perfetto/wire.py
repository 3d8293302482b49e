"""The protobuf wire format, decoded for many messages at a time into arrays.

A protobuf library builds an object for each message, and a trace has millions of them.
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.jit import LazyJitFunction

MAX_REPEATED_VALUES = 4_000_000
_VARINT, _FIXED64, _LENGTH_DELIMITED, _FIXED32 = 0, 1, 2, 5
_SKIP, _NUMBER, _NESTED, _REPEATED = range(4)
_COMPLETE, _OVERRUN, _INVALID, _TOO_MANY = range(4)
_PROBLEMS = {
    _OVERRUN: "has a field that extends past the end of the message",
    _INVALID: "has an invalid field tag or length",
    _TOO_MANY: f"has over {MAX_REPEATED_VALUES:,} repeated values",
}
# Random, so that no file can be built to fill one bucket of the hash table. No result depends on it.
_HASH_MULTIPLIER = secrets.randbits(30) | 1 << 30 | 1


class DecodeError(Exception):
    """The trace is malformed or exceeds a limit. The text completes "FILE cannot be imported: "."""


@dataclass(frozen=True, eq=False)
class Messages:
    """Byte ranges of `data`: messages, strings or packed arrays.

    `parent[i]` is the index of the message that has range i as a field.
    """

    data: Array
    start: Ints
    end: Ints
    parent: Ints

    @classmethod
    def from_chunks(cls, chunks: list[bytes]) -> Messages:
        """Return one message for each of `chunks`."""
        bounds = np.cumsum([0, *map(len, chunks)], dtype=np.int64)
        data = np.frombuffer(b"".join(chunks), np.uint8)
        return cls(data, bounds[:-1], bounds[1:], np.arange(len(chunks)))

    def __len__(self) -> int:
        return len(self.start)

    def select_ranges(self, indexes: Array) -> Messages:
        """Return the messages at `indexes`, an index array or a mask."""
        return Messages(self.data, self.start[indexes], self.end[indexes], self.parent[indexes])

    def count_bytes(self) -> int:
        return int(self.end.sum() - self.start.sum())

    def get_bytes(self, index: int) -> bytes:
        return self.data[self.start[index] : self.end[index]].tobytes()

    def get_byte_at(self, offset: int) -> Array:
        """Return each range's byte at `offset`, or 0 where the range is shorter."""
        position = self.start + offset
        return self.data.take(position, mode="clip") * (position < self.end)

    def decode_strings(self) -> list[str]:
        view = self.data.data
        bounds = zip(self.start.tolist(), self.end.tolist(), strict=True)
        return [str(view[start:end], "utf-8", "replace") for start, end in bounds]

    def intern_strings(self) -> tuple[list[str], Ints]:
        """Return the distinct strings, and for each range the index of its string."""
        string_index = np.empty(len(self), np.int32)
        first_range = np.empty(len(self), np.int32)
        buckets = np.zeros(1 << (2 * len(self)).bit_length(), np.int32)
        count = _intern_ranges.select_implementation(self.count_bytes())(
            self.data, self.start, self.end, _HASH_MULTIPLIER, buckets, string_index, first_range
        )
        return self.select_ranges(first_range[:count]).decode_strings(), string_index

    def decode_packed(self, cumulative: bool = False) -> tuple[Ints, Ints]:
        """Return the varints of all ranges, and how many each has. `cumulative` sums those of a range."""
        byte_count = self.count_bytes()
        values = np.empty(min(byte_count, MAX_REPEATED_VALUES), np.int64)
        counts = np.empty(len(self), np.int64)
        unpack = _unpack_varints.select_implementation(byte_count)
        status, value_count = unpack(self.data, self.start, self.end, cumulative, values, counts)
        if status != _COMPLETE:
            raise DecodeError(f"a packed array {_PROBLEMS[status]}")
        return values[:value_count], counts


class Fields(NamedTuple):
    """Decoded fields by name. `numbers` and `nested` have one entry for each message.

    An entry of a repeated number has its value in `start`.
    """

    numbers: Mapping[str, Ints]
    nested: Mapping[str, Messages]
    repeated: Mapping[str, Messages]


class Schema:
    """The fields to decode from one message type, as maps from name to field number.

    `numbers` are varints, or the bits of doubles; an absent one is `default`. `nested` are strings or
    messages; an absent one is empty. `repeated` and `repeated_numbers` list every occurrence, which also
    suits a field that few messages have.
    """

    def __init__(
        self,
        name: str,
        numbers: Mapping[str, int] | None = None,
        nested: Mapping[str, int] | None = None,
        repeated: Mapping[str, int] | None = None,
        repeated_numbers: Mapping[str, int] | None = None,
        default: int = 0,
    ) -> None:
        self.name = name
        self._default = default
        self._numbers = dict(numbers or {})
        self._nested = dict(nested or {})
        self._repeated = {**(repeated or {}), **(repeated_numbers or {})}
        self.field_numbers = self._numbers | self._nested | self._repeated
        # Row `tag` holds the action for that tag, and the output column.
        self._actions = np.zeros((8 * max(self.field_numbers.values()) + 8, 2), np.int64)
        for column, number in enumerate(self._numbers.values()):
            self._actions[[number << 3 | _VARINT, number << 3 | _FIXED64]] = _NUMBER, column
        for column, number in enumerate(self._nested.values()):
            self._actions[number << 3 | _LENGTH_DELIMITED] = _NESTED, 2 * column
        for column, (field, number) in enumerate(self._repeated.items()):
            wire_type = _LENGTH_DELIMITED if field in (repeated or {}) else _VARINT
            self._actions[number << 3 | wire_type] = _REPEATED, column

    def decode(self, messages: Messages) -> Fields:
        """Return the fields of `messages`. Raise `DecodeError` if one is malformed."""
        fields, status, _ = self._scan_messages(messages)
        if status != _COMPLETE:
            raise DecodeError(f"a {self.name} message {_PROBLEMS[status]}")
        return fields

    def decode_prefix(self, data: bytes) -> tuple[Fields, int]:
        """Return the complete fields of a message that starts with `data`, and their length in bytes."""
        fields, status, offset = self._scan_messages(Messages.from_chunks([data]))
        if status not in (_COMPLETE, _OVERRUN):
            raise DecodeError(f"the {self.name} message {_PROBLEMS[status]}")
        return fields, len(data) if status == _COMPLETE else offset

    def _scan_messages(self, messages: Messages) -> tuple[Fields, int, int]:
        data = messages.data
        byte_count = messages.count_bytes()
        numbers = np.full((len(self._numbers), len(messages)), self._default, np.int64)
        bounds = np.zeros((2 * len(self._nested), len(messages)), np.int64)
        capacity = min(byte_count // 2, MAX_REPEATED_VALUES) if self._repeated else 0
        rows = np.empty((4, capacity), np.int64)
        counts = np.zeros(len(self._repeated), np.int64)
        scan = _scan_fields.select_implementation(min(byte_count, 20 * len(messages) + capacity // 8))
        status, offset = scan(
            data, messages.start, messages.end, self._actions, numbers, bounds, rows, counts
        )
        row_count = int(counts.sum())
        row_column, row_parent, row_start, row_end = rows[:, :row_count]
        repeated = {}
        for column, (field, count) in enumerate(zip(self._repeated, counts.tolist(), strict=True)):
            own = slice(count) if count in (0, row_count) else np.flatnonzero(row_column == column)
            repeated[field] = Messages(data, row_start[own], row_end[own], row_parent[own])
        parent = np.arange(len(messages) if self._nested else 0)
        nested = {
            field: Messages(data, bounds[2 * column], bounds[2 * column + 1], parent)
            for column, field in enumerate(self._nested)
        }
        return Fields(dict(zip(self._numbers, numbers, strict=True)), nested, repeated), status, offset


@LazyJitFunction
def _scan_fields(
    data: Array,
    starts: Ints,
    ends: Ints,
    actions: Ints,
    numbers: Ints,
    bounds: Ints,
    rows: Ints,
    counts: Ints,
) -> tuple[int, int]:
    """Store each field as `actions[tag]` says. Return a status, and the offset of a field that failed."""

    def read_varint(position: int, end: int) -> tuple[int, int]:
        """Return the value and the next position, which is past `end` if the varint is incomplete."""
        value = 0
        shift = 0
        byte = 128
        while byte >= 128 and position < end and shift < 70:
            byte = np.int64(data[np.uint64(position)])  # type: ignore[assignment]
            value |= (byte & 127) << shift
            shift += 7
            position += 1
        return value, position if byte < 128 else end + 1

    row_count = 0
    for message in range(len(starts)):
        position = starts[message]
        end = ends[message]
        while position < end:
            field_start = position
            tag, position = read_varint(position, end)
            if position > end:
                return _OVERRUN, field_start
            wire_type = tag & 7
            value = 0
            if tag < 8:
                return _INVALID, field_start
            if wire_type == _VARINT:
                value, position = read_varint(position, end)
            elif wire_type == _LENGTH_DELIMITED:
                length, value = read_varint(position, end)
                if length < 0 or length >= 1 << 31:
                    return _INVALID, field_start
                position = value + length
            elif wire_type == _FIXED64:
                for index in range(min(8, end - position)):
                    value |= np.int64(data[position + index]) << 8 * index  # type: ignore[assignment]
                position += 8
            elif wire_type == _FIXED32:
                position += 4
            else:
                return _INVALID, field_start
            if position > end:
                return _OVERRUN, field_start
            if tag >= len(actions):
                continue
            action = actions[tag, 0]
            column = actions[tag, 1]
            if action == _NUMBER:
                numbers[column, message] = value
            elif action == _NESTED:
                bounds[column, message] = value
                bounds[column + 1, message] = position
            elif action == _REPEATED:
                if row_count == rows.shape[1]:
                    return _TOO_MANY, field_start
                rows[0, row_count] = column
                rows[1, row_count] = message
                rows[2, row_count] = value
                rows[3, row_count] = position
                counts[column] += 1
                row_count += 1
    return _COMPLETE, 0


@LazyJitFunction
def _unpack_varints(
    data: Array, starts: Ints, ends: Ints, cumulative: bool, values: Ints, counts: Ints
) -> tuple[int, int]:
    """Decode packed varints into `values`. Return a status and their number."""
    count = 0
    for index in range(len(starts)):
        first = count
        total = 0
        value = 0
        shift = 0
        for position in range(starts[index], ends[index]):
            byte = np.int64(data[np.uint64(position)])
            value |= (byte & 127) << shift  # type: ignore[assignment]
            shift += 7
            if byte < 128:
                if count == len(values):
                    return _TOO_MANY, count
                total = total + value if cumulative else value
                values[np.uint64(count)] = total
                count += 1
                value = 0
                shift = 0
            elif shift == 70:
                return _INVALID, count
        if shift:
            return _OVERRUN, count
        counts[index] = count - first
    return _COMPLETE, count


@LazyJitFunction
def _intern_ranges(
    data: Array,
    starts: Ints,
    ends: Ints,
    multiplier: int,
    buckets: Ints,
    string_index: Ints,
    first_range: Ints,
) -> int:
    """Number the distinct byte ranges with an open-addressing hash table. Return how many there are."""
    count = 0
    mask = len(buckets) - 1
    for index in range(len(starts)):
        start = starts[index]
        length = ends[index] - start
        digest = length
        for offset in range(length):
            digest = ((digest ^ np.int64(data[np.uint64(start + offset)])) & 0xFFFFFFFF) * multiplier >> 15
        bucket = digest & mask
        while buckets[bucket]:
            other = first_range[buckets[bucket] - 1]
            other_start = starts[other]
            if ends[other] - other_start == length:
                difference = 0
                for offset in range(length):
                    difference |= data[np.uint64(start + offset)] ^ data[np.uint64(other_start + offset)]
                if difference == 0:
                    break
            bucket = (bucket + 1) & mask
        if not buckets[bucket]:
            first_range[count] = index
            count += 1
            buckets[bucket] = count
        string_index[index] = buckets[bucket] - 1
    return count
