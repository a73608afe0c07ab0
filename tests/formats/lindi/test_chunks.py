import base64
import json

import numpy as np
import pytest

from tests.formats.lindi.indexes import lindi, root_of, zarray


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_of_entry(tmp_path, encoding):
    refs = {
        "x/.zarray": json.dumps(zarray([11], [2], fill_value=-1)),
        "x/0": ["{{folder}}/{{name}}", 20, 4],
        "x/1": "base64:" + base64.b64encode(b"\xff\x7f\x01\x00").decode(),
        "x/2": "A\0B\0",
        "x/4": ["./data.bin", 0, 4],
        "x/5": ["data.bin", 198, 2],
        "x/9": "outside the array",
    }
    index = lindi(tmp_path, refs, encoding, templates={"folder": str(tmp_path), "name": "data.bin"}, unknown=1)
    assert root_of(index)["x"].data[:].tolist() == [10, 11, 32767, 1, 65, 66, -1, -1, 0, 1, 99]


@pytest.mark.parametrize("separator", [".", "/"])
def test_chunks_in_any_order_and_file_fill_a_grid(tmp_path, separator):
    (tmp_path / "other.bin").write_bytes(np.array([7, 8, 9], "<i2").tobytes())
    chunks = {"1.1": ["other.bin", 2, 4], "1.0": ["data.bin", 0, 4], "0.0": ["data.bin", 100, 4], "0.2": "past"}
    refs = {f"x/{name.replace('.', separator)}": entry for name, entry in chunks.items()}
    index = lindi(tmp_path, refs | {"x/.zarray": zarray([2, 3], [1, 2], fill_value=-1, dimension_separator=separator)})
    assert root_of(index)["x"].data[:].tolist() == [[50, 51, -1], [0, 1, 8]]


def test_text_in_a_chunk_that_is_absent_is_empty(tmp_path):
    index = lindi(tmp_path, {"x/.zarray": zarray([3], [2], "|O"), "x/0": '["a","b","|O",[2]]'})
    assert root_of(index)["x"].data[:].tolist() == ["a", "b", ""]
