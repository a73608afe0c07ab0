"""So many members take every level of the heaps and the B-trees that hold them."""

import h5py
import pytest

from hdmf_zarr.formats.hdf5.scout.groups import attributes_of, links_in, symbols_in
from hdmf_zarr.formats.hdf5.scout.headers import Message, read_header
from hdmf_zarr.formats.hdf5.scout.waves import Trip
from tests.formats.hdf5.far import FarFile, Watched


@pytest.mark.parametrize("count", [3, 2500])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_it_finds_the_members_and_attributes_that_hdf5_does(tmp_path, libver, count):
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        group, members = file.create_group("group"), {}
        for number in range(count):
            name = f"{number:0{1 + number % 500}}".encode()
            members[name] = h5py.h5o.get_info(h5py.h5g.create(group.id, name)).addr
        group["soft"] = h5py.SoftLink("/")
        group.attrs.update(attributes := {f"a{n}": "text" if n % 2 else 0.5 for n in range(min(count, 60))})
        address = h5py.h5o.get_info(group.id).addr
    trip = Trip(Watched(FarFile((tmp_path / "a.h5").read_bytes())), 0, 0)
    header = trip.follow(read_header(trip, address))
    tables = header.all(Message.SYMBOL_TABLE)
    found = trip.follow(symbols_in(trip, tables[0], 32, 8) if tables else links_in(trip, header))
    assert {name: member.address for name, member in found.items()} == members
    pointers = trip.follow(attributes_of(trip, header))
    assert {name: len(value) for name, value in pointers.items()} == {
        name: 16 * (value == "text") for name, value in attributes.items()
    }
