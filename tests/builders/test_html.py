import numpy as np
import pytest
import zarr

from hdmf_zarr import ZarrDataIO, ZarrIO
from tests.support.arrays import stored
from tests.support.files import load

html = ZarrIO.generate_dataset_html


def test_a_large_array_is_described_without_being_read(tmp_path):
    array = stored(tmp_path / "store", ZarrDataIO(np.ones((600, 4), "f4"), chunks=(100, 2), shards=(200, 4)))
    for shard in (tmp_path / "store/data").glob("c*"):
        shard.unlink()
    page = html(array)
    assert page.startswith("Zarr Array")
    assert page.endswith("</table>")
    assert all(fact in page for fact in ("float32", "(600, 4)", "(100, 2)", "(200, 4)", "9600", "Compressors"))


def test_a_small_array_shows_its_values_or_its_damage(tmp_path):
    array = stored(tmp_path / "<b>", [11, 22])
    assert html(array).endswith("[11 22]")
    (tmp_path / "<b>/data/c.0").unlink()
    page = html(ZarrIO(tmp_path / "<b>", "r")._file["data"])
    assert "damaged" in page
    assert "<b>" not in page


def test_values_fill_values_and_field_names_are_escaped(tmp_path):
    text = stored(tmp_path / "text", ZarrDataIO(["<script>"], fillvalue="<script>"))
    records = stored(tmp_path / "records", np.zeros(2, [("<script>", "i4")]))
    for data in (text, records, np.array(["<script>"])):
        assert "<script>" not in html(data)
        assert "&lt;script&gt;" in html(data)


def test_long_text_is_cut(tmp_path):
    assert len(html(stored(tmp_path / "store", ["x" * 100_000]))) < 10_000


def test_references_show_their_targets(example_store):
    assert "/general/extracellular_ephys/shank" in html(load(example_store).electrodes["group"].data)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarrs_own_arrays(zarr_format):
    assert "(300,)" in html(zarr.zeros(300, zarr_format=zarr_format))


@pytest.mark.parametrize("other", [np.arange(3), np.float32(1), [1, 2], "text", None])
def test_anything_else_is_accepted(other):
    assert "not a Zarr Array" in html(other)
