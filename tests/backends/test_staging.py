"""The pinned buffers from which a GPU uploads frames."""

import numpy as np
import pytest

from tests.helpers.support import backend_for

pytestmark = pytest.mark.gpu


def test_a_buffer_is_used_again_only_when_the_last_view_of_it_is_gone():
    backend = backend_for("gpu")
    backend.release()
    view = backend.staging((1000, 3), np.float32).view(np.uint8)[5:].T
    address = view.ctypes.data - 5 * 12
    other = backend.staging((1000, 3), np.float32)
    assert not np.shares_memory(view, other)
    del view
    assert backend.staging((2900,), np.int32).ctypes.data == address


@pytest.mark.parametrize("count", [1, 1 << 20])
def test_a_buffer_in_use_can_be_uploaded_after_the_others_are_freed(count):
    backend = backend_for("gpu")
    for _ in range(2):
        staged = backend.staging((count,), np.int32)
        staged[:] = np.arange(count)
        backend.release()
        np.testing.assert_array_equal(backend.fetch(backend.upload_ahead(staged)), np.arange(count))
