"""Queries a board's identity and capabilities with one command that needs only BusyBox."""

from dataclasses import dataclass

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.target.deploy.compiler import Architecture, detect_architecture
from powermemo_gui.target.deploy.cpufreq import POLICIES, Policy
from powermemo_gui.target.transport.shell import Shell, run_command

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
_QUERIES = {
    "system": "uname -s",
    "machine": "uname -m",
    "release": "uname -r",
    "version": "uname -v",
    "name": "uname -n",
    "ids": "id -u; id -G",
    "boot": BOOT_ID,
    "memory": "while read name kb rest; do [ $name = MemAvailable: ] && echo $kb; done < /proc/meminfo",
    "cpus": "cd /sys/devices/system/cpu && echo cpu[0-9]*",
    "sudo": "command -v sudo",
    "make": "command -v make",
    "headers": "[ -e /lib/modules/$(uname -r)/build/Makefile ] && echo yes",
    "loaded": "[ -d /sys/module/powermemo ] && echo yes",
    "installed": "PATH=$PATH:/sbin:/usr/sbin modinfo -n powermemo",  # only root has those on Debian
    "route": '[ "$SSH_CONNECTION" ] && ip route get ${SSH_CONNECTION%% *}',
    "wired": "cd /sys/class/net && for n in *; do [ -e $n/device ] && [ ! -e $n/phy80211 ] && echo $n; done",
    "radios": "cd /sys/class/net && for n in *; do [ -e $n/phy80211 ] && "
    '[ "$(cat $n/operstate)" != down ] && echo $n; done',
    "wifis": "cd /sys/class/net && for n in *; do [ -e $n/phy80211 ] && echo $n:$(cat $n/ifindex); done",
    "policies": f"for p in {POLICIES}/policy*; do [ -e $p/scaling_governor ] && echo $p && "
    f"for f in {' '.join(Policy.FILES)}; do echo \",$(cat $p/$f)\"; done && echo ';'; done",
}
_ELF_HEADER_PREFIX = b"\nprogram="


@dataclass(frozen=True)
class BoardSurvey:
    """`ids` is the login's user and groups. `radio` is the Wi-Fi interface that SSH may be using.

    `wifis` has the index of every Wi-Fi interface, with those that are up first.
    """

    name: str
    release: str
    version: str
    architecture: Architecture
    ids: tuple[str, ...]
    boot_id: str
    cpus: int
    memory_kb: int
    has_sudo: bool
    has_make: bool
    has_headers: bool
    module_is_loaded: bool
    installed_module: str | None
    interface: str | None
    radio: str | None
    wifis: dict[str, int]
    policies: tuple[Policy, ...]

    @property
    def is_root(self) -> bool:
        return self.ids[0] == "0"


def survey_board(shell: Shell, is_remote: bool) -> BoardSurvey:
    """Query the board. Raises `DeviceError` unless it runs Linux on a supported architecture."""
    queries = "; ".join(f"echo {key}=$(exec 2>/dev/null; {command})" for key, command in _QUERIES.items())
    script = (
        f"PATH=$PATH:/sbin:/usr/sbin; {queries}; printf program=; dd if=/bin/sh bs=20 count=1 2>/dev/null"
    )
    text, _, header = run_command(shell, script).output.partition(_ELF_HEADER_PREFIX)
    lines = (line.partition("=") for line in text.decode(errors="replace").splitlines())
    replies = dict.fromkeys(_QUERIES, "") | {key: value for key, _, value in lines}
    if replies["system"] != "Linux" or not (replies["boot"] and replies["ids"]):
        raise DeviceError("The target does not look like Linux with /proc mounted, which PowerMemo needs.")
    route = replies["route"].split()
    interface = route[route.index("dev") + 1] if "dev" in route[:-1] else None
    # A bridge or a tunnel may well run over the radio.
    is_wired = not is_remote or interface in ("lo", *replies["wired"].split())
    radios = replies["radios"].split()
    control_radio = None
    if radios and not is_wired:
        control_radio = interface if interface in radios else radios[0]
    wifis = dict(entry.rsplit(":", 1) for entry in replies["wifis"].split())
    return BoardSurvey(
        name=replies["name"],
        release=replies["release"],
        version=replies["version"],
        architecture=detect_architecture(replies["machine"], header),
        ids=tuple(replies["ids"].split()),
        boot_id=replies["boot"],
        cpus=len(replies["cpus"].split()) or 1,
        memory_kb=int(replies["memory"] or 0),
        has_sudo=bool(replies["sudo"]),
        has_make=bool(replies["make"]),
        has_headers=bool(replies["headers"]),
        module_is_loaded=bool(replies["loaded"]),
        installed_module=replies["installed"] if "/powermemo.ko" in replies["installed"] else None,
        interface=interface,
        radio=control_radio,
        wifis={name: int(wifis[name]) for name in sorted(wifis, key=lambda name: name not in radios)},
        policies=tuple(Policy.parse(policy) for policy in replies["policies"].split(";") if policy.strip()),
    )
