from powermemo_gui.analysis.comparison.comparing import compare_variants
from powermemo_gui.experiment.campaign.runner import Campaign
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.config.variants import apply_sweeps
from powermemo_gui.experiment.events import RunObserver
from powermemo_gui.runfile.reader import RunFile
from tests.vm.guest import ON_ONE_KERNEL

pytestmark = ON_ONE_KERNEL

CPUFREQ_DIRECTORY = "/sys/devices/system/cpu/cpufreq"
CPUFREQ_FILES = {
    "scaling_governor": "schedutil",
    "scaling_min_freq": 400000,
    "scaling_max_freq": 1500000,
    "scaling_available_governors": "performance schedutil",
    "scaling_available_frequencies": "400000 1500000",
    "cpuinfo_min_freq": 400000,
    "cpuinfo_max_freq": 1500000,
}


def test_campaign_applies_cpufreq_variants_and_comparison_lists_them(guest, tmp_path):
    """QEMU has no frequency scaling, so plain files stand in for the driver's."""
    variants = {"slow": {"frequency_mhz": 400}, "quick": {"frequency_mhz": 1500, "governor": "performance"}}
    script = f"echo {{{{N}}}} $(cat {CPUFREQ_DIRECTORY}/policy0/scaling_max_freq)"
    experiment = Experiment(target=guest.settings(), script=script, repeat=2, variants=variants)
    experiment = experiment.changed(variants=apply_sweeps(experiment.variants, ["N=7"]))
    write_files = "; ".join(f"echo {value} > {name}" for name, value in CPUFREQ_FILES.items())
    guest.run_ssh(
        f"mount -t tmpfs none {CPUFREQ_DIRECTORY}; mkdir {CPUFREQ_DIRECTORY}/policy0; "
        f"cd {CPUFREQ_DIRECTORY}/policy0; {write_files}"
    )
    try:
        status = Campaign(experiment, tmp_path / "out").run(RunObserver())
    finally:
        guest.run_ssh(f"umount {CPUFREQ_DIRECTORY}")
    assert [RunFile(path).read_output() for path in status.paths()] == ["7 400000\n", "7 1500000\n"] * 2
    (comparison,) = compare_variants(status.directory).values()
    assert comparison.table("settings").rows == (
        ("Target: governor", "schedutil", "performance"),
        ("Target: frequency (MHz)", "400", "1500"),
    )
    assert set(comparison.table().column("after_j")) == {None}
    assert "cat" in comparison.table("processes", "duration").column("name")
