import os
from unittest import mock

import pytest

# As the command does, and before numpy loads. On shared cores BLAS threads make a small fit 20 times slower.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _own_environment():
    """`driftpeer run` changes it, and some tests call that in their own process."""
    with mock.patch.dict(os.environ):
        yield
