import pytest

from hdmf_zarr.commit.first_write import FirstWrite
from hdmf_zarr.commit.transaction import clear
from hdmf_zarr.errors import SourceError
from hdmf_zarr.formats.zarr3.journal import UNFINISHED
from hdmf_zarr.places.folder import Folder


@pytest.fixture
def interrupted(tmp_path):
    transaction = FirstWrite(place := Folder(str(tmp_path / "a")), None, False)
    transaction.start(b"job", resume=False)
    transaction.write("values/c.0", [b"1"])
    transaction.release()
    return place


@pytest.mark.parametrize("resume", [False, True])
def test_what_was_staged_stays_only_for_a_resume(interrupted, resume):
    transaction = FirstWrite(interrupted, None, False)
    transaction.start(b"job", resume=resume)
    assert (interrupted.read("values/c.0") is not None) == resume
    transaction.release()


def test_another_job_does_not_resume_it(interrupted):
    transaction = FirstWrite(interrupted, None, False)
    with pytest.raises(SourceError, match="cannot resume"):
        transaction.start(b"other job", resume=True)
    transaction.release()
    assert (interrupted.read("values/c.0"), interrupted.read(UNFINISHED)) == (b"1", b"job")


def test_clearing_keeps_the_files_of_others(interrupted):
    interrupted.write("values/thesis.txt", [b"mine"])
    clear(interrupted)
    assert [key for key, _ in interrupted.list("")] == ["values/thesis.txt"]
