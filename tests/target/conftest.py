import os
import sys

import pytest


@pytest.fixture(autouse=True)
def require_linux():
    if sys.platform != "linux":
        pytest.skip("these tests use this computer as the target")


@pytest.fixture
def privileged():
    if os.geteuid():
        pytest.skip("recording every CPU needs root")
