"""The store gives back what was put in, however its buffers fall."""

from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from stagewise.schemas.evaluation import Output
from stagewise.storage import store
from stagewise.storage.run_folder import RunFolder

KEYS = st.sampled_from("abcdefgh")


@given(st.lists(KEYS, max_size=20), st.lists(st.tuples(KEYS, st.integers()), max_size=20), st.integers(1, 8))
def test_outputs_come_in_order_with_the_first_record_of_their_key(output_keys, records, buffered):
    usual, store._BUFFERED_ROWS = store._BUFFERED_ROWS, buffered
    try:
        with closing(store.Store()) as stored:
            for position, key in reversed(list(enumerate(output_keys))):
                stored.add_output(Output(0, position, key), key)
            first = {}
            for key, value in records:
                assert (key in stored) == (key in first)
                stored.add(key, (value,))
                assert stored[key] == first.setdefault(key, (value,))
            outputs = [(output.text, record) for output, record in stored.outputs()]
            assert outputs == [(key, first.get(key)) for key in output_keys]
            unscored = {key: output_keys.count(key) for key in output_keys if key not in first}
            assert {key: copies for key, _, copies in stored.unscored()} == unscored
            assert stored.count_unscored() == sum(unscored.values())
    finally:
        store._BUFFERED_ROWS = usual


def test_records_come_back_from_the_run_folder():
    verdict = ("wrong answer", "1 is not 2", 0.5, None, None)
    folder = RunFolder("run")
    with closing(store.Store()) as first, closing(store.Store()) as second:
        first.resume(folder, "verdicts/x")
        first.add("key", verdict)
        folder.save()
        second.resume(RunFolder("run"), "verdicts/x")
        assert second["key"] == verdict and "other" not in second
