"""The CPU architectures that the C programs are tested for."""

import pytest

from powermemo_gui.target.deploy.compiler import ARCHITECTURES

# Both word sizes and both byte orders. Zig takes most of a minute to build each one's C library.
_DEFAULT_ARCHITECTURES = "x86_64", "aarch64", "armv7", "mips"
_THOROUGH_MARKS = [pytest.mark.slow, pytest.mark.thorough]
ON_EACH_ARCHITECTURE = pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow if name in _DEFAULT_ARCHITECTURES else _THOROUGH_MARKS)
        for name in ARCHITECTURES
    ],
)
