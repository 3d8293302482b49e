"""pyproject.toml can list packages or find them, but not both. It has all the other settings."""

from setuptools import find_packages, setup

BESIDE = ["powermemo_gui.kernel_module", "powermemo_gui.resources", "powermemo_gui.target_daemon"]

setup(packages=[*find_packages(include=["powermemo_gui", "powermemo_gui.*"]), *BESIDE])
