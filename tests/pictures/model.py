"""The power model's flow, on the public Powmon data."""

from tests.conftest import SAMPLES
from tests.support.counter_samples import POWMON, POWMON_COUNTERS


def take_screenshots(window, output_directory, wait_until):
    from powermemo_gui.ui.services.tasks import TaskProgress

    wizard = show_model_wizard(window)
    wizard.table.open(SAMPLES / "counters/powmon-xu3-a15.tsv")
    wait_until(lambda: wizard.table.table)
    wizard.table.roles["power"].setCurrentText(POWMON["power"])
    wizard.table.counters.set_checked(POWMON_COUNTERS)
    wizard.table.averaged.setValue(4)
    wizard.table.interval.setText("1")
    for done in (lambda: wizard.rows, lambda: True, lambda: wizard.fitted):
        wizard.next_button.click()
        wait_until(done)
    wait_until(lambda: not window.findChild(TaskProgress).isVisible())
    window.grab().save(str(output_directory / "model.png"))


def show_model_wizard(window):
    window.pages.show_page(window.counters)
    window.counters.select_tab("model")
    assert window.counters.model.isVisible()
    return window.counters.model.wizard
