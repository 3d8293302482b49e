"""Interned kernel symbols, which name the functions of timers."""

import numpy as np

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.records import StringTable
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.wire import Fields


class KernelSymbols:
    """An id is valid within one packet sequence, and a later packet may define it again."""

    def __init__(self, names: StringTable) -> None:
        self._names = names
        self._earlier_symbols: dict[tuple[int, int], str] = {}
        self._definitions: list[tuple[int, tuple[int, int], str]] = []
        self._sequence: list[int] = []

    def start_batch(self, packets: Fields) -> None:
        """Read the definitions in `packets`, which the next calls of `resolve_ids` refer to."""
        self._earlier_symbols.update((key, symbol) for _, key, symbol in self._definitions)
        self._sequence = packets.numbers["trusted_packet_sequence_id"].tolist()
        interned = packets.repeated["interned_data"]
        symbols = schema.INTERNED_DATA.decode(interned).repeated["kernel_symbols"]
        fields = schema.INTERNED_STRING.decode(symbols)
        rows = zip(
            interned.parent[symbols.parent].tolist(),
            fields.numbers["iid"].tolist(),
            fields.nested["str"].decode_strings(),
            strict=True,
        )
        self._definitions = [(packet, (self._sequence[packet], iid), symbol) for packet, iid, symbol in rows]

    def resolve_ids(self, packet_index: Ints, symbol_id: Ints) -> Ints:
        """Return the name index of each symbol as of its packet. An undefined one has an empty name."""
        distinct_ids, id_index = np.unique(symbol_id, return_inverse=True)
        keys, key_index = np.unique(packet_index << 32 | id_index, return_inverse=True)
        symbols = dict(self._earlier_symbols)
        pending = self._definitions[::-1]
        name_indexes = []
        for packet, iid in zip((keys >> 32).tolist(), distinct_ids[keys & 0xFFFFFFFF].tolist(), strict=True):
            while pending and pending[-1][0] <= packet:
                _, key, symbol = pending.pop()
                symbols[key] = symbol
            name_indexes.append(self._names.intern(symbols.get((self._sequence[packet], iid), "")))
        return np.array(name_indexes, np.int32)[key_index]
