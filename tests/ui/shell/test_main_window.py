"""Start-up, lazily built pages and the shared application state."""

import subprocess
import sys

from PySide6.QtWidgets import QSplitter

from powermemo_gui.experiment.config.model_training import TRAINING_EXPERIMENT_NAME
from tests.support.campaigns import write_low_rate_bench


def test_window_starts_without_importing_analysis_or_plots(display):
    code = (
        "import sys; from powermemo_gui.ui.app import create_application; create_application();"
        "from powermemo_gui.ui.shell.main_window import MainWindow; MainWindow().grab(); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "powermemo_gui.ui.pages.measure.page" in loaded
    assert not loaded & {
        "powermemo_gui.analysis.run",
        "powermemo_gui.ui.pages.results.page",
        "polars",
        "numba",
        "pyqtgraph",
    }


def test_measure_page_shows_built_in_experiment_while_recording(qtbot, window, tmp_path):
    page = window.measure
    page.experiment.form.bench.set_path(write_low_rate_bench(tmp_path))
    window.counters.model.training_requested.emit()
    assert window.bar.name.text() == TRAINING_EXPERIMENT_NAME and not page.experiment.isVisible()
    assert page.built_in_script.isVisible() and "pmemo_bench" in page.built_in_script.toPlainText()
    assert not window.target.isEnabled()
    window.state.session.stop_and_wait()
    window.pages.show_page(page)
    assert page.experiment.isVisible() and window.target.isEnabled()


def test_lazily_built_page_restores_splitter(open_window):
    first = open_window()
    first.counters.panel.findChild(QSplitter, "counters").setHandleWidth(13)
    first.close()
    assert open_window().counters.panel.findChild(QSplitter, "counters").handleWidth() == 13
