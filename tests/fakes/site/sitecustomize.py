"""On the PYTHONPATH of a test's child processes, this installs the test's fake NI card in them."""

import json
import os
import sys
from pathlib import Path

if spec := os.environ.get("FAKE_NI_CARD"):
    sys.path.append(str(Path(__file__).parents[3]))
    from tests.fakes.ni import FakeNiCard, install_fake_card

    sys.path.pop()
    install_fake_card(FakeNiCard(**json.loads(spec)))
