"""Text files decode correctly in every supported encoding."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from powermemo_gui import InputError
from powermemo_gui.core.progress import ignore_progress
from powermemo_gui.core.text import read_batches, read_text


def read_complete_and_batched(path):
    return read_text(path, 10**7), b"".join(read_batches(path, 10**7, ignore_progress)).decode()


@given(
    text=st.text("time (5s),\nμµΔ−é°日Ω€", min_size=1),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example(text="./app --delay 5μs\n", encoding="utf-8")
@example(text="Δ\n" * 100_000, encoding="utf-8")
@example(text="ΔΔΔ\n" * 100_000, encoding="utf-8")
@example(text="Δ\n" * 100_000, encoding="utf-16")
def test_unicode_is_never_decoded_as_cp1252(tmp_path, text, encoding):
    path = tmp_path / "file"
    path.write_bytes(text.encode(encoding))
    assert read_complete_and_batched(path) == (text, text)


@pytest.mark.parametrize("text", ["", "time (µs);25 °C\n", "5 µs", "José Müller;Größe;température\n"])
def test_cp1252_is_decoded(tmp_path, text):
    path = tmp_path / "file"
    path.write_bytes(text.encode("cp1252"))
    assert read_complete_and_batched(path) == (text, text)


@pytest.mark.parametrize("data", [bytes(range(256)), b"\0\1\2\3" * 100])
def test_binary_file_is_rejected(tmp_path, data):
    path = tmp_path / "file"
    path.write_bytes(data)
    with pytest.raises(InputError, match="not a text file"):
        read_text(path, 10**7)
