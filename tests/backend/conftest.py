import os

import pytest
import torch


@pytest.fixture(scope="session")
def device():
    return torch.device(os.environ.get("SUPPLE_TEST_DEVICE", "cpu"))
