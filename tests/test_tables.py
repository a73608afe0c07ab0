"""The public functions, held against pynwb on every format."""

import subprocess
import sys
import tarfile
import threading
from datetime import UTC

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hdmf.common import AlignedDynamicTable, DynamicTable, EnumData, VectorData
from pynwb import NWBHDF5IO
from zarr.storage import LocalStore

from hdmf_zarr import convert, index_hdf5
from hdmf_zarr.example import example_nwbfile
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from hdmf_zarr.query import scan
from hdmf_zarr.query.open_file import OpenFile
from hdmf_zarr.tables import read_sessions, read_table, scan_table
from tests.query.tables import plain, tables_in, values
from tests.support.shared_data import data_files

pytestmark = pytest.mark.filterwarnings("ignore")
FORMS = ["a.nwb", "a.zarr", "a.zarr.zip", "a.idx", "a.lindi.json"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, nwb = tmp_path_factory.mktemp("forms"), example_nwbfile(seconds=2)
    kinds = DynamicTable(name="kinds", description="every kind of column")
    kinds.add_column("nested", "doubly ragged", index=2)
    kinds.add_column("mask", "three axes")
    kinds.add_column("waves", "ragged, with an axis", index=True)
    kinds.add_column("sites", "a ragged region", index=True, table=nwb.electrodes)
    kinds.add_column("site", "a region", table=nwb.electrodes)
    kinds.add_column("shape", "an enum", col_cls=EnumData)
    for name in "good", "word", "trial", "trial_index":
        kinds.add_column(name, "plain")
    for row in range(4):
        kinds.add_row(
            nested=[[0.5] * n for n in range(1, row + 2)],
            mask=np.arange(6, dtype="f4").reshape(2, 3) + row,
            waves=np.ones((row + 1, 3), "i2") * row,
            sites=list(range(row)),
            site=15 - row,
            shape=("round", "flat")[row % 2],
            good=row > 1,
            word=("", "µ", "a\nb", "=1")[row],
            trial=row * 10,
            trial_index=row + 1,
        )
    part = DynamicTable(name="part", description="", columns=[VectorData(name="x", description="", data=[1.5, np.nan])])
    whole = AlignedDynamicTable(
        name="aligned", description="", columns=[VectorData(name="x", description="", data=[1, 2])]
    )
    whole.add_category(part)
    for table in kinds, whole, DynamicTable(name="empty", description=""):
        nwb.add_analysis(table)
    with NWBHDF5IO(folder / "a.nwb", "w") as io:
        io.write(nwb)
    for name in FORMS[1:]:
        (convert if "zarr" in name else index_hdf5)(folder / "a.nwb", folder / name)
    return folder


@pytest.fixture(scope="module")
def expected(folder):
    with NWBHDF5IO(folder / "a.nwb", "r") as io:
        return tables_in(io)


def assert_tables(location, expected):
    for path, columns in expected.items():
        table = read_table(location, path)
        assert values(table) == columns
        assert table.column_names == ["_file", "_row", *columns]
        odd = scan_table(location, path).filter(pl.col("_row") % 3 != 1).collect()
        assert values(odd.to_arrow()) == {
            name: [cell for row, cell in enumerate(cells) if row % 3 != 1] for name, cells in columns.items()
        }


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_what_pynwb_gives(folder, expected, name):
    assert len(expected) == 7
    assert_tables(folder / name, expected)


def test_types(folder):
    schema = read_table(folder / "a.zarr", "analysis/kinds").schema
    assert schema.field("nested").type == pa.large_list(pa.large_list(pa.float64()))
    assert schema.field("mask").type == pa.list_(pa.list_(pa.float32(), 3), 2)
    assert schema.field("waves").type == pa.large_list(pa.list_(pa.int16(), 3))
    [first] = read_table(folder / "a.nwb", "trials", ["timeseries"])["timeseries"][0].as_py()[:1]
    assert first == {"idx_start": 0, "count": 1250, "timeseries": "/acquisition/lfp"}


def test_a_region_joins_its_table_across_files(folder):
    kinds, electrodes = (scan_table(folder, name) for name in ("analysis/kinds", "electrodes"))
    joined = kinds.join(electrodes, left_on=["_file", "site"], right_on=["_file", "_row"]).sort("_file", "_row")
    assert joined.select("_file", "id_right").collect().rows() == [
        (str(folder / name), 15 - row) for name in sorted(FORMS) for row in range(4)
    ]


def test_a_store_object(folder, expected):
    assert values(read_table(LocalStore(folder / "a.zarr"), "units")) == expected["/units"]


def test_a_query_imports_nothing_slow(folder):
    code = f"""
import sys, polars
from hdmf_zarr.tables import scan_table
scan_table({str(folder)!r}, "trials").filter(polars.col("stimulus") == "blank").collect()
print(sorted({{"hdmf", "pynwb", "zarr", "pandas", "pyarrow.compute"}} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("jobs", [1, 3])
def test_jobs_bound_the_files_at_once_and_progress_counts_them(folder, monkeypatch, jobs):
    files, told, threads = [folder / name for name in FORMS], [], set()
    expected = read_table(files, "trials")
    monkeypatch.setattr(
        scan, "OpenFile", lambda *given: threads.add(threading.current_thread().name) or OpenFile(*given)
    )
    assert read_table(files, "trials", jobs=jobs, progress=lambda *now: told.append(now)).equals(expected)
    assert told == [(done, 5) for done in range(6)] * 2
    assert 1 <= len(threads) <= jobs
    assert len(scan_table(files, "trials", jobs=jobs, progress=True).collect()) == len(expected)
    with pytest.raises(ValueError, match="jobs must be at least 1"):
        read_table(files, "trials", jobs=0)


def table_paths(path):
    with open_snapshot(path, Access()) as snapshot:
        return {path for path in snapshot.paths if "colnames" in snapshot.attributes(path)}


@pytest.mark.parametrize("path", data_files("real/*.nwb", third=0))
def test_real_files_give_what_pynwb_gives(path):
    try:
        with NWBHDF5IO(path, "r") as io:
            io.read()
    except Exception:
        for name in table_paths(path):  # with no judge, each must still be read whole
            assert values(read_table(path, name))["id"]
        return
    with NWBHDF5IO(path, "r") as io:
        expected = tables_in(io)
        assert set(expected) == table_paths(path)
        assert_tables(path, expected)
        nwb, [found] = io.read(), read_sessions(path).to_pylist()
        for name in "identifier", "session_description", "session_id", "lab", "institution":
            assert found.get(name) == getattr(nwb, name)
        for name in "experimenter", "keywords", "related_publications":
            assert found.get(name) == (getattr(nwb, name) and plain(getattr(nwb, name)[:]))
        assert found["session_start_time"] == nwb.session_start_time.astimezone(UTC) or not found["utc_offset"]
        for name in "subject_id", "species", "sex", "age", "genotype", "weight", "strain":
            assert found.get(name) == getattr(nwb.subject, name, None)


@pytest.mark.parametrize("archive", data_files("peer/*.tar.gz"))
def test_other_writers_stores_give_the_tables_of_their_hdf5_twins(archive, tmp_path):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path, filter="data")
    [twin] = tmp_path.glob("*/rich.nwb")
    expected = {path: values(read_table(twin, path)) for path in table_paths(twin)}
    stores = [*tmp_path.glob("*/rich_export.nwb.zarr"), *tmp_path.glob("*/rich.nwb.lindi.*")]
    # These two releases wrote pixel masks wrongly, unless they exported them.
    stores += [] if archive.name.endswith(("0.5.tar.gz", "0.10.tar.gz")) else tmp_path.glob("*/rich.nwb.zarr")
    for store in stores:
        assert_tables(store, expected)
    sessions = read_sessions([twin, *tmp_path.glob("*/rich.nwb.*")]).drop_columns("_file").to_pylist()
    assert sessions[1:] and all(session == sessions[0] for session in sessions)
