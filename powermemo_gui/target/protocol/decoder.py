"""Decodes the daemon's log into activity records as it arrives."""

import logging
import re

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.records import (
    END_OF_BLOCK,
    LABEL,
    MARKER,
    MAX_CPUS,
    PIN,
    POWER,
    SWITCH,
    Activity,
    Boot,
    PowerKind,
    StringTable,
)
from powermemo_gui.core.stack_records import SYMBOL
from powermemo_gui.devices.protocols import TargetUpdate
from powermemo_gui.target.protocol import radio_records
from powermemo_gui.target.protocol.chunks import Chunk, ChunkKind, ChunkReader, DamagedLog
from powermemo_gui.target.protocol.counts import CounterDecoder
from powermemo_gui.target.protocol.shell_blocks import ShellBlocks
from powermemo_gui.target.protocol.slots import TID_MASK, RecordKind, SlotBuffer, SlotRecords
from powermemo_gui.target.protocol.spans import SpanTracker
from powermemo_gui.target.protocol.stacks import StackDecoder
from powermemo_gui.target.protocol.tasks import TaskTracker

logger = logging.getLogger(__name__)


_START_PAYLOAD = re.compile(rb"(module|perf|tracefs|none) ([1-9]\d{0,2}|10[0-2]\d)(?: (module|device))?")
# Larger batches fall out of the processor's cache.
_BATCH_BYTES = 2 << 20


class LogDecoder:
    """`ended` is true once the END chunk has arrived. Nothing is decoded after damage is found."""

    def __init__(self, clock: str) -> None:
        self.clock = clock
        self.boot: Boot | None = None
        self.ended = False
        self._reader = ChunkReader()
        self._names = StringTable()
        self._shell_blocks = ShellBlocks()
        self._tasks = TaskTracker(self._names)
        self._counts = CounterDecoder(self._names)
        self.stacks = StackDecoder(self._names)
        self._spans = SpanTracker(0, 0)
        self._held_slots = SlotBuffer.create_empty()
        self._pending_chunks: list[Chunk] = []
        self._links: list[Chunk] = []
        self._pins: list[Ints] = []
        self._until_ns = 0
        self._damaged = False

    def decode_segment(self, data: bytes) -> TargetUpdate:
        """Decode the next segment of the log. Damage is reported in the update's `error`, and not raised."""
        activity: list[Activity] = []
        output: list[memoryview] = []
        notes: list[str] = []
        readings: list[Ints] = []
        exit_status = exited = error_message = None
        # The number of pending SLOTS chunks that precede the latest SYNC, or None if no batch is due.
        synced_chunk_count: int | None = None
        batch_bytes = 0
        try:
            for chunk in () if self._damaged else self._reader.read_chunks(data):
                if chunk.kind == ChunkKind.SLOTS:
                    self._pending_chunks.append(chunk)
                    batch_bytes += len(chunk.payload)
                elif chunk.kind in (ChunkKind.SYNC, ChunkKind.END):
                    self._check_order(chunk)
                    synced_chunk_count = len(self._pending_chunks)
                    self.ended = chunk.kind == ChunkKind.END
                    if batch_bytes >= _BATCH_BYTES:
                        chunk_count = synced_chunk_count
                        synced_chunk_count = None
                        batch_bytes = 0
                        activity.append(self._decode_batch(chunk_count))
                elif chunk.kind in CounterDecoder.KINDS:
                    self._counts.add_chunk(chunk, self._reader.byte_order)
                    batch_bytes += len(chunk.payload)
                elif chunk.kind in StackDecoder.KINDS:
                    self.stacks.add_chunk(chunk, self._reader.byte_order)
                    batch_bytes += len(chunk.payload)
                elif chunk.kind == ChunkKind.LINK:
                    self._links.append(chunk)
                elif chunk.kind == ChunkKind.PIN and not len(chunk.payload) % 16:
                    self._pins.append(np.frombuffer(chunk.payload, f"{self._reader.byte_order}i8"))
                elif chunk.kind == ChunkKind.OUTPUT:
                    output.append(chunk.payload)
                elif chunk.kind == ChunkKind.NOTE:
                    notes.append(str(chunk.payload, errors="replace"))
                elif chunk.kind == ChunkKind.EXIT and re.fullmatch(rb"\d{1,3}", chunk.payload):
                    exit_status = int(bytes(chunk.payload))
                    exited = (self.clock, chunk.time_ns)
                elif chunk.kind == ChunkKind.READINGS and not len(chunk.payload) % 8:
                    readings.append(
                        np.frombuffer(chunk.payload, f"{self._reader.byte_order}i8").astype(np.int64)
                    )
                else:
                    self._handle_start_chunk(chunk)
        except DamagedLog as error:
            self._damaged = True
            error_message = str(error)
        try:
            if synced_chunk_count is not None:  # the chunks before any damage are valid
                activity.append(self._decode_batch(synced_chunk_count))
        except DamagedLog as error:
            self._damaged = True
            error_message = str(error)
        if error_message:
            logger.info("%s", error_message)
        if activity and self.ended:
            notes += self._describe_losses()
        return TargetUpdate(
            activity,
            b"".join(output),
            exit_status=exit_status,
            notes=notes,
            error=error_message,
            exit_time=exited,
            readings=readings,
        )

    def _describe_losses(self) -> list[str]:
        notes = []
        if self._spans.overflowed:
            count = f"{self._spans.lost_records:,} " if self._spans.lost_records else ""
            notes.append(
                f"The target lost {count}records, since its buffers or its log were full. "
                "Raise buffer_kb, or give the log more space with 'folder' and log_mb."
            )
        if self.stacks.lost_sample_count:
            notes.append(
                f"The target lost {self.stacks.lost_sample_count:,} stack samples. "
                "Raise buffer_kb, or sample less often."
            )
        return notes

    def build_symbol_batch(self, functions: dict[int, str]) -> Activity:
        """Return a final batch that gives the function name of each stack site."""
        assert self.boot
        symbols = np.array([(site, self._names.intern(name)) for site, name in functions.items()], SYMBOL)
        return Activity(self.boot, self._names.take_new_names(), symbols=symbols)

    def _handle_start_chunk(self, chunk: Chunk) -> None:
        match = _START_PAYLOAD.fullmatch(chunk.payload)
        if chunk.kind != ChunkKind.START or self.boot or not match:
            raise DamagedLog(
                f"a chunk of kind {chunk.kind} and {len(chunk.payload)} bytes at {chunk.time_ns} ns is "
                "unexpected or malformed"
            )
        self.boot = Boot(self.clock, int(match[2]), bytes(match[1]).decode(), bytes(match[3] or b"").decode())
        self._until_ns = chunk.time_ns
        self._spans = SpanTracker(chunk.time_ns, 0 if self.boot.recorder == "none" else self.boot.cpus)

    def _check_order(self, sync: Chunk) -> None:
        if not self.boot or self.ended or sync.time_ns < self._until_ns:
            raise DamagedLog(f"its chunks are out of order at {sync.time_ns} ns, after {self._until_ns} ns")
        self._until_ns = sync.time_ns

    def _decode_batch(self, chunk_count: int) -> Activity:
        """Decode one batch. Records after the last SYNC are held, since another CPU may log earlier ones."""
        assert self.boot
        slots = self._held_slots.concatenate_chunks(
            self._pending_chunks[:chunk_count], self._reader.byte_order
        )
        del self._pending_chunks[:chunk_count]
        self._held_slots = slots.split_off(
            self._until_ns + 1, except_kind=RecordKind.REGAINED if self.ended else RecordKind.TEXT
        )
        switch_records = slots.select_records(RecordKind.SWITCH, RecordKind.SWITCH)
        if (
            switch_records.cpu.max(initial=0) >= self.boot.cpus
            or switch_records.arg.max(initial=0) > TID_MASK
        ):
            raise DamagedLog("a switch names a CPU or a thread that cannot exist")
        self._track_tasks(
            slots.select_records(RecordKind.FORK, RecordKind.EXIT),
            slots.select_records(RecordKind.SHELL_BEGIN, RecordKind.SHELL_END),
        )
        switches = np.empty(len(switch_records.cpu), SWITCH)
        switches["time_ns"] = switch_records.time_ns
        switches["cpu"] = switch_records.cpu
        switches["prev"] = self._tasks.resolve_tids(switch_records.tid, switch_records.time_ns)
        switches["next"] = self._tasks.resolve_tids(switch_records.arg, switch_records.time_ns)
        shell_markers, inherited = self._shell_blocks.finish_batch()
        markers = self._decode_markers(slots.select_records(RecordKind.BEGIN, RecordKind.END))
        spans = self._spans.build_spans(
            slots.select_records(RecordKind.LOST, RecordKind.POWER_LOST), switch_records, self._until_ns
        )
        pins = np.concatenate([np.empty(0, np.int64), *self._pins]).view(PIN)
        self._pins = []
        fields = self._decode_radio(slots) | self._decode_power(slots) | {"pins": pins}
        fields |= self._counts.finish_batch(self._tasks, self._until_ns, self._reader.byte_order)
        fields |= self.stacks.finish_batch(self._tasks, self._until_ns)
        return Activity(
            self.boot,
            tasks=self._tasks.finish_batch(),
            names=self._names.take_new_names(),
            switches=switches,
            markers=np.concatenate([markers, shell_markers]) if len(shell_markers) else markers,
            inherited=inherited,
            spans=spans,
            **fields,
        )

    def _decode_power(self, slots: SlotBuffer) -> dict[str, Array]:
        records = slots.select_records(RecordKind.POWER, RecordKind.POWER)
        kinds = records.tid & 0xFF
        cpus = records.tid >> 8
        if len(cpus) and (kinds.max() > max(PowerKind) or cpus.max() >= MAX_CPUS):
            raise DamagedLog(
                f"a power record has kind {kinds.max()} or CPU {cpus.max()}; the limits are "
                f"{max(PowerKind):d} and {MAX_CPUS - 1}"
            )
        labels = [
            (kind, (value + 2**31) % 2**32 - 2**31, self._names.intern(text.decode(errors="replace")))
            for *_, kind, value, text in slots.select_records(RecordKind.LABEL, RecordKind.LABEL).to_rows()
        ]
        power = np.rec.fromarrays([records.time_ns, cpus, kinds, records.arg.view(np.int32)], dtype=POWER)
        return {"power": np.asarray(power), "labels": np.array(labels, LABEL)}

    def _decode_radio(self, slots: SlotBuffer) -> dict[str, Array]:
        links = self._links
        self._links = []
        fields = {"links": radio_records.decode_links(links, self._reader.byte_order)}
        if self.boot and self.boot.packets:
            socket_records = slots.select_records(RecordKind.SOCKET, RecordKind.SOCKET)
            fields["sockets"] = radio_records.decode_sockets(
                socket_records, self._tasks.resolve_tids(socket_records.tid, socket_records.time_ns)
            )
            fields["packets"] = radio_records.decode_packets(
                slots.select_records(RecordKind.PACKET, RecordKind.PACKET)
            )
            fields["frames"] = radio_records.decode_frames(
                slots.select_records(RecordKind.FRAME, RecordKind.FRAME)
            )
        return fields

    def _track_tasks(self, task_events: SlotRecords, shell_markers: SlotRecords) -> None:
        tasks = self._tasks
        shell = self._shell_blocks
        for time_ns, _, kind, tid, arg, text in sorted(
            task_events.to_rows() + shell_markers.to_rows(), key=lambda row: row[0]
        ):
            if kind <= RecordKind.EXIT:
                tasks.add_event(time_ns, kind, tid, arg, text)
                if kind <= RecordKind.THREAD and tid:
                    shell.inherit_blocks(time_ns, tasks.find_task(tid), tasks.find_task(arg & TID_MASK))
            elif kind == RecordKind.SHELL_END:
                shell.end_block(time_ns, tasks.find_task(tid), tasks.find_task(arg & TID_MASK))
            elif arg & TID_MASK:
                shell.begin_block(
                    time_ns, tasks.get_or_create_task(arg & TID_MASK), self._intern_block_name(text)
                )

    def _decode_markers(self, records: SlotRecords) -> Array:
        markers = np.empty(len(records.tid), MARKER)
        begins = records.kind == RecordKind.BEGIN
        use_counts = np.bincount(records.text[begins], minlength=len(records.texts))
        names = np.array(
            [
                self._intern_block_name(text) if use_count else 0
                for text, use_count in zip(records.texts, use_counts, strict=True)
            ]
        )
        markers["time_ns"] = records.time_ns
        markers["task"] = self._tasks.resolve_tids(records.tid, records.time_ns)
        markers["name"] = np.where(begins, names[records.text], END_OF_BLOCK)
        return markers if records.tid.all() else markers[records.tid != 0]

    def _intern_block_name(self, text: bytes) -> int:
        return self._names.intern(text.decode(errors="replace") or "(no name)")
