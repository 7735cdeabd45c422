import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from covercube.core import spares


def test_memory_is_not_used_again_while_a_view_of_it_lives():
    spares.clear()
    view = spares.empty((512, 512), np.uint8)[1:].reshape(-1)
    address = view.ctypes.data - 512
    assert not np.shares_memory(view, spares.empty((512, 512), np.uint8))
    del view
    assert spares.empty((500, 500), np.uint8).ctypes.data == address


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(40_000, 400_000)), min_size=1, max_size=60))
def test_live_arrays_keep_their_values_and_gaps_join_up_again(requests):
    spares.clear()
    start, live = spares.empty((1 << 20,), np.uint8).ctypes.data, {}
    for slot, count in requests:
        live[slot] = spares.empty((count,), np.uint16)
        live[slot][:] = slot
        assert all((array == key).all() for key, array in live.items())
    live.clear()
    assert spares.empty((1 << 27,), np.uint8).ctypes.data == start
