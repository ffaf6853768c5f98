import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def assets():
    folder = Path(os.environ.get("SUPPLE_ASSETS", Path(__file__).parents[2] / "shared" / "assets")).absolute()
    if not folder.is_dir():
        pytest.skip("needs the real characters and motions: set SUPPLE_ASSETS")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    status = yield
    if "bpy" in sys.modules:  # which can hang while it shuts down
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(status))
    return status
