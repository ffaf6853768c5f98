from itertools import islice

import pytest

from tests.fuzzing import READERS, trials


@pytest.mark.parametrize("name", READERS)
def test_damaged_files_are_read_or_refused(name, tmp_path):
    assert set(islice(trials(name, tmp_path), 400)) - {"accepted"} == {"refused"}
