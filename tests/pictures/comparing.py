"""A campaign on the virtual bench while it is recorded, and its comparison."""

from powermemo_gui.experiment.config.experiment import load_experiment
from powermemo_gui.experiment.config.variants import Variant


def take_screenshots(window, output_directory, wait_until):
    from PySide6.QtTest import QTest

    demo = load_experiment(None)
    panel = window.measure.campaign
    leaner = demo.script.replace("encoder &", "encoder 3 &")
    variants = {"always encoding": Variant(), "encoding 3 s": Variant(script=leaner)}
    window.measure.experiment.form.show_experiment(demo.changed(duration_s=6, repeat=4, variants=variants))
    window.set_theme("Dark")
    window.bar.start.click()
    wait_until(
        lambda: panel.progress.text().startswith("7 of") and window.bar.clock.text().startswith("0:05")
    )
    window.grab().save(str(output_directory / "campaign.png"))
    wait_until(lambda: window.compare.comparison and not window.tasks.is_busy)
    window.set_theme("Light")
    window.statusBar().clearMessage()
    QTest.qWait(300)
    window.grab().save(str(output_directory / "compare.png"))
    window.measure.show_experiment()
    window.measure.experiment.form.show_experiment(demo)
