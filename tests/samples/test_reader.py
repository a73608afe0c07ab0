from hdmf_zarr.samples.output import Output
from hdmf_zarr.samples.reader import Reader


class Logged(Reader):
    def __init__(self, read_ahead):
        super().__init__(Output("numpy", None, False), True, read_ahead)
        self.log = []

    def __len__(self):
        return 4

    def _start(self, index):
        def finish():
            self.log.append(f"end{index}")
            return {}, {}

        self.log.append(f"start{index}")
        return finish

    def close(self):
        pass


def test_a_batch_starts_all_its_samples_before_it_waits_for_one():
    reader = Logged(read_ahead=0)
    reader.__getitems__([2, 0, 1])
    assert " ".join(reader.log) == "start2 start0 start1 end2 end0 end1"


def test_iteration_stays_a_bounded_way_ahead():
    reader = Logged(read_ahead=1)
    assert [metadata["index"] for _, metadata in reader] == [0, 1, 2, 3]
    assert " ".join(reader.log) == "start0 start1 end0 start2 end1 start3 end2 end3"
