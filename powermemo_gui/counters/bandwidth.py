"""Which events stand for memory traffic on each processor, and what each such estimate misses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.event_names import find_events, parse_event_name

_DEVICES = "what devices move by DMA"
_CUSTOM_PRESET_SYNTAX = "read=EVENT+EVENT write=EVENT bytes=64"


@dataclass(frozen=True)
class Preset:
    """Traffic is `line_bytes` times the sum of the events, each written as `name=code`."""

    name: str
    processors: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    limitations: str
    line_bytes: float = 64

    @property
    def events(self) -> tuple[str, ...]:
        return self.reads + self.writes

    def match_events(self, events: Sequence[str], by_code: bool = False) -> "Preset | None":
        """Return this preset with its events named as in `events`, or None if its read events are absent.

        Raw codes are matched only if `by_code`, because their meaning depends on the processor.
        """

        def match_terms(terms: tuple[str, ...]) -> tuple[str, ...]:
            aliases = (term.replace("=", " ", 1) if by_code else term.partition("=")[0] for term in terms)
            return tuple(name for names in find_events(events, *aliases) or () for name in names)

        reads = match_terms(self.reads)
        if not reads:
            return None
        writes = match_terms(self.writes)
        misses = self.limitations
        if self.writes and not writes:
            misses += " Its write-backs were not counted, so only reads are shown."
        return replace(self, reads=reads, writes=writes, limitations=misses)

    def describe_formula(self) -> str:
        """Return the formula and its known omissions."""
        return f"{self.line_bytes:g} B × ({' + '.join(self.events)}). {self.limitations}"


_ARM_L2 = Preset(
    "armv8",
    "Cortex-A7, A15, A17, A35, A53, A57, A72 and A73",
    ("l2d_cache_refill=r17",),
    ("l2d_cache_wb=r18",),
    f"It misses {_DEVICES}, and may miss prefetches and streamed stores. A write-back is charged to "
    "whoever evicts the line. Behind an L3 or a system cache, it is too high.",
)
_GENERIC = Preset(
    "generic",
    "Any other",
    ("cache-miss-lines=cache-misses",),
    (),
    f"It misses write-backs and {_DEVICES}. The kernel chooses the cache: on Arm and PowerPC it is "
    "the first level, and this is far too high.",
)
# A run's default preset is the first one whose events it recorded.
PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "own",
            "Events that you name memory-reads and memory-writes",
            ("memory-reads",),
            ("memory-writes",),
            "It misses whatever those events do not count.",
        ),
        Preset(
            "intel",
            "Intel Core, Xeon and Atom",
            ("longest_lat_cache.miss=r412e",),
            (),
            f"It misses write-backs, streamed stores, {_DEVICES} and, on some models, prefetches.",
        ),
        Preset(
            "amd",
            "AMD Zen",
            ("dram_demand_fills=r4843", "dram_prefetch_fills=r485a", "l2_pf_miss_l2_l3=rff72"),
            (),
            f"It misses write-backs, streamed stores, instructions, software prefetches and {_DEVICES}.",
        ),
        Preset(
            "armv8-l3",
            "Cortex-A55, A75 and later, and Neoverse",
            ("ll_cache_miss_rd=r37",),
            (),
            f"It misses write-backs and {_DEVICES}, and may miss prefetches. Behind a system cache that "
            "the cores are not told of, it is too high.",
        ),
        _ARM_L2,
        Preset(
            "cortex-a9",
            "Cortex-A9",
            ("a9_data_linefills=r3",),
            ("a9_data_evictions=r65",),
            "These cores cannot count their L2, so this is the traffic to it, and too high for whatever "
            f"fits in it. It misses instructions and {_DEVICES}.",
            32,
        ),
        Preset(
            "e500mc",
            "PowerPC e500mc, as in the P4080",
            ("l2_linefill_req=r5b",),
            ("l2_castout=r7e",),
            f"This is each core's traffic on CoreNet, so hits in the L3 count too. It misses {_DEVICES}, "
            "and accesses that are write-through or not cached.",
        ),
        Preset(
            "llc",
            "Any whose kernel maps perf's LLC events",
            ("LLC-load-misses", "LLC-store-misses"),
            (),
            f"It misses prefetches, which are most of a stream, write-backs and {_DEVICES}.",
        ),
        _GENERIC,
    )
}
_ALIASES = {"armv7": "armv8", "arm": "armv8", "powerpc": "e500mc"}
_ALL_TRAFFIC = "It has all traffic, that of devices too, but cannot tell whose it is."
CONTROLLERS = (
    *(
        Preset(name, "Intel", (f"{read}={pmu}/{read}/",), (f"{write}={pmu}/{write}/",), _ALL_TRAFFIC)
        for name, pmu, read, write in (
            ("intel-imc", "uncore_imc*", "cas_count_read", "cas_count_write"),
            ("intel-imc", "uncore_imc*", "data_read", "data_write"),
            ("intel-imc", "uncore_imc*", "data_reads", "data_writes"),
        )
    ),
    Preset(
        "amd-umc",
        "AMD Zen 4 and later",
        ("umc_cas_cmd.rd=amd_umc*/event=0xa,rdwrmask=1/",),
        ("umc_cas_cmd.wr=amd_umc*/event=0xa,rdwrmask=2/",),
        _ALL_TRAFFIC,
    ),
    Preset(
        "imx8-ddr",
        "NXP i.MX8",
        ("read-cycles=imx8_ddr*/read-cycles/",),
        ("write-cycles=imx8_ddr*/write-cycles/",),
        f"{_ALL_TRAFFIC} It assumes a 32-bit memory bus: with 16 bits, halve it.",
        16,
    ),
)


def parse_preset(text: str) -> Preset:
    """Return the preset that `text` names or defines. Raises InputError if it does neither."""
    name = text.strip().lower()
    preset = PRESETS.get(_ALIASES.get(name, name))
    if preset:
        return preset
    words = [word.partition("=") for word in re.sub(r" *([=+]) *", r"\1", text[:1000]).split()]
    options = {key.lower().removesuffix("s"): value for key, _, value in words}
    size = options.get("byte", "64")
    if not (
        options.get("read")
        and len(options) == len(words)
        and set(options) <= {"read", "write", "byte"}
        and re.fullmatch(r"[1-9]\d{0,5}", size)
    ):
        raise InputError(
            f"There is no preset '{text[:60]}'. Choose from {', '.join(PRESETS)}, or write "
            f"{_CUSTOM_PRESET_SYNTAX}."
        )
    reads, writes = (tuple(filter(None, options.get(key, "").split("+"))) for key in ("read", "write"))
    return replace(PRESETS["own"], reads=reads, writes=writes, line_bytes=int(size))


def select_preset(events: Sequence[str], requested: str = "") -> Preset | None:
    """Return the `requested` preset, or else the recorded one, with its events named as in `events`.

    Raises InputError if `events` lacks those of a `requested` preset.
    """
    if not requested.strip():
        return next(filter(None, (candidate.match_events(events) for candidate in PRESETS.values())), None)
    preset = parse_preset(requested)
    matched = preset.match_events(events, by_code=True)
    if not matched or (preset.writes and not matched.writes and preset not in PRESETS.values()):
        raise InputError(
            f"The preset {preset.name} needs {', '.join(preset.events)}, but this run counted "
            f"{', '.join(events) or 'nothing'}. Choose another, or record again with those events."
        )
    return matched


def find_controller_preset(events: Sequence[str]) -> Preset | None:
    """Return the memory-controller preset whose events are in `events`, or None."""
    return next(filter(None, (preset.match_events(events) for preset in CONTROLLERS)), None)


def is_traffic_event(event: str) -> bool:
    """Return whether any preset has an event with this name."""
    names = (term.partition("=")[0] for preset in (*PRESETS.values(), *CONTROLLERS) for term in preset.events)
    return parse_event_name(event).base_name in {parse_event_name(name).base_name for name in names}


def detect_preset(cpuinfo: str) -> Preset:
    """Return the preset for the text of /proc/cpuinfo. Its raw codes must be valid on every core."""

    def get_values(key: str) -> set[str]:
        return set(re.findall(rf"^{key}\s*: *(\S+)", cpuinfo, re.MULTILINE))

    vendors = get_values("vendor_id")
    if "GenuineIntel" in vendors:
        return PRESETS["intel"]
    if vendors & {"AuthenticAMD", "HygonGenuine"}:
        is_zen = all(value.isdecimal() and int(value) >= 0x17 for value in get_values("cpu family"))
        return PRESETS["amd"] if is_zen else _GENERIC
    if any(value.startswith("e500mc") for value in get_values("cpu")):
        return PRESETS["e500mc"]
    parts = get_values("CPU part")
    if not parts:
        return _GENERIC
    if parts == {"0xc09"}:
        return PRESETS["cortex-a9"]
    if parts <= {"0xc07", "0xc0d", "0xc0e", "0xc0f", "0xd03", "0xd04", "0xd07", "0xd08", "0xd09"}:
        return _ARM_L2
    if get_values("CPU implementer") == {"0x41"}:
        return PRESETS["armv8-l3"] if all(value.startswith("0xd") for value in parts) else _GENERIC
    return _ARM_L2 if get_values("CPU architecture") == {"8"} else _GENERIC
