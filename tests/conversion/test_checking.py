import pytest

from hdmf_zarr import convert
from hdmf_zarr.chunks.file_sources import ContiguousSource
from hdmf_zarr.errors import HdmfZarrWarning, VerificationError
from hdmf_zarr.formats.hdf5.writing.values import _ChunkWriter
from tests.conversion.test_batch import statuses
from tests.support.archive import RAW
from tests.support.files import snapshot


@pytest.fixture
def misread(monkeypatch):
    """A fault in the converter's own reader, which no checksum shows."""

    def read(self, region, real=ContiguousSource.read):
        return real(self, region) + (self.shape == RAW.shape)

    return lambda: monkeypatch.setattr(ContiguousSource, "read", read)


@pytest.mark.parametrize("name", ["z.zarr", "z.zarr.zip"])
def test_a_wrong_result_never_counts_and_replaces_nothing(name, session, misread):
    assert convert(session, session.parent / name, verify=True).outcomes[0].is_verified
    before = snapshot(session.parent)
    misread()
    for target in name, f"new-{name}":
        with pytest.raises(VerificationError, match="/acquisition/raw/data: 160000 of its values differ"):
            convert(session, session.parent / target, verify=True, overwrite=True)
    assert snapshot(session.parent) == before


def test_a_wrong_hdf5_file_never_appears(session, monkeypatch):
    convert(session, store := session.with_suffix(".zarr"))
    monkeypatch.setattr(_ChunkWriter, "write", lambda *_: None)
    with pytest.raises(VerificationError):
        convert(store, session.with_suffix(".h5"), verify=True)
    assert not session.with_suffix(".h5").exists()


def test_what_an_earlier_run_did_not_check_is_checked_now(lab, tmp_path, misread):
    misread()
    convert(lab, tmp_path / "out")
    with pytest.warns(HdmfZarrWarning):
        report = convert(lab, tmp_path / "out", verify=True)
    assert statuses(report) == ["failed"] * 2 and "values differ" in report.outcomes[1].error
