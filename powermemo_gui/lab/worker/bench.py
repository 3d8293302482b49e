"""The bench as a job uses it: locked for the whole job, with the upload deployed only to its target."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from powermemo_gui.core.errors import Cancelled, DeviceError, InputError
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.core.locks import acquire_lock
from powermemo_gui.core.settings import read_toml
from powermemo_gui.devices.protocols import BenchDevices, Device, Target, UserPrompt, Workload
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.lab.records import BenchInfo, BoardInfo
from powermemo_gui.mobility.scenario import Scenario
from powermemo_gui.target.board import Board
from powermemo_gui.target.deploy.remote_directory import RemoteDirectory
from powermemo_gui.target.deploy.survey import BoardSurvey
from powermemo_gui.target.settings import LOCAL, TargetSettings

_FORBIDDEN_TARGET_HINT = "Uploads never run on the lab's own computers. Name a board as the bench's target."


@dataclass(frozen=True)
class JobUpload:
    """The upload as an uncompressed tar, and the boot IDs of the computers that must never receive it."""

    tar_path: Path
    forbidden_boot_ids: frozenset[str]


class SharedBench(Bench):
    """A bench whose devices take no locks.

    Its user holds `reserve_devices` for a whole job, so that no other run starts between two repeats.
    """

    _upload: JobUpload | None = None
    _notes: tuple[str, ...] = ()

    def with_upload(self, upload: JobUpload) -> "SharedBench":
        """Return a copy whose target unpacks `upload` when it is deployed."""
        bench = self.model_copy()
        bench._upload = upload
        return bench

    def with_note(self, note: str) -> "SharedBench":
        """Return a copy whose runs have `note` in every table."""
        bench = self.model_copy()
        bench._notes = (note,)
        return bench

    def build_devices(self, fast: bool = False, scenario: Scenario | None = None) -> BenchDevices:
        devices = super().build_devices(fast, scenario)
        fields = vars(replace(devices, notes=self._notes))
        if self._upload:
            fields = fields | {"target": _UnpackingTarget(devices.target, self.target, self._upload)}
        return _ReservedBenchDevices(**fields)

    @contextmanager
    def reserve_devices(self, should_abort: Callable[[], object]) -> Iterator[None]:
        """Hold the device locks that a run from the bench's own window would take.

        While another run holds one, `should_abort` is polled. Raises Cancelled if it returns true.
        """
        addresses = dict.fromkeys(
            device.address for device in super().build_devices().devices if device.address
        )
        with ExitStack() as stack:
            while True:
                try:
                    for address in addresses:
                        stack.enter_context(acquire_lock(address))
                    break
                except DeviceError:
                    stack.close()  # holding some locks while waiting for others would block their holder
                    if should_abort():
                        raise Cancelled from None
            yield

    def get_info(self, survey: BoardSurvey | None = None) -> BenchInfo:
        """Return the bench's description for the server, with the board's if `survey` is given."""
        return BenchInfo(
            title=self.name,
            virtual=bool(self.virtual),
            meters=[meter.label for meter in self.build_devices().meters],
            has_supply=bool(self.supply),
            has_attenuator=bool(self.virtual or self.attenuators),
            board=_describe_board(survey) if survey else None,
        )


def load_shared_bench(path: Path | None, target: TargetSettings | None = None) -> SharedBench:
    """Load the bench at `path`, or the virtual one. Raises InputError if it cannot or must not run jobs."""
    path = path or get_resource_path("examples/virtual-bench.toml")
    bench = SharedBench.from_fields(read_toml(path).unwrap(), path, target)
    if not bench.virtual and bench.target.host in ("", LOCAL):
        raise InputError(
            f"{path.name} has {'a local' if bench.target.host else 'no'} target. {_FORBIDDEN_TARGET_HINT}"
        )
    bench.build_devices()
    return bench


@contextmanager
def connect_to_target(
    settings: TargetSettings, forbidden_boot_ids: frozenset[str], dialogue: UserPrompt
) -> Iterator[Board]:
    """Yield the board, without sudo. Raises InputError if its boot ID is in `forbidden_boot_ids`."""
    board = Board(settings.copy_with_changes(sudo=False), dialogue)
    with closing(board.shell):
        if board.survey.boot_id in forbidden_boot_ids:
            raise InputError(
                f"The target {settings.host} is the worker's or the server's computer. "
                f"{_FORBIDDEN_TARGET_HINT}"
            )
        yield board


def _describe_board(survey: BoardSurvey) -> BoardInfo:
    architecture = survey.architecture
    return BoardInfo(
        name=survey.name,
        kernel=survey.release,
        architecture=architecture.name,
        cpus=survey.cpus,
        frequencies="; ".join(dict.fromkeys(policy.frequencies for policy in survey.policies)),
        compilers=[f"{architecture.gcc}-gcc", f"zig cc {architecture.zig}"],
    )


@dataclass(frozen=True)
class _ReservedDevice:
    """A `Device` that is already locked, and so offers no address to lock again."""

    device: Device

    @property
    def label(self) -> str:
        return self.device.label

    @property
    def address(self) -> None:
        return None

    def close(self) -> None:
        self.device.close()


class _ReservedBenchDevices(BenchDevices):
    @property
    def devices(self) -> list[Device]:
        return [_ReservedDevice(device) for device in super().devices]


class _UnpackingTarget:
    """A `Target` proxy that unpacks the upload during deployment, where that is not measured."""

    def __init__(self, target: Target, settings: TargetSettings, upload: JobUpload) -> None:
        self._target = target
        self._settings = settings
        self._upload = upload

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def deploy(self, workload: Workload, dialogue: UserPrompt) -> None:
        with connect_to_target(self._settings, self._upload.forbidden_boot_ids, dialogue) as board:
            self._target.deploy(workload, dialogue)
            work_directory = RemoteDirectory(
                board, self._target.get_metadata()["retained"]["folder"]
            ).quote_path("work")
            dialogue.report_state("unpacking the upload")
            with self._upload.tar_path.open("rb") as tar:
                result = board.run_script(f"cd {work_directory} && tar -xf - && sync", tar, silence_s=120)
        if not result.ok:
            raise DeviceError(
                f"The upload could not be unpacked on the target ({result.text[-300:]}). It needs tar, and "
                "room in its 'folder'."
            )
