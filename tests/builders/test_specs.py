"""Extension schemas are cached, and the newest version loads."""

import pytest
from hdmf.build import BuildManager
from hdmf.spec import NamespaceCatalog
from pynwb import get_type_map
from pynwb.spec import NWBAttributeSpec, NWBGroupSpec, NWBNamespaceBuilder

from hdmf_zarr import NWBZarrIO, ZarrIO, convert
from hdmf_zarr.utils import ZarrSpecWriter
from tests.support.files import blank_nwbfile, load, open_nwb, series


def manager_with_extension(folder, version):
    namespace = NWBNamespaceBuilder("a test", "ndx-cage", version=version)
    namespace.include_type("LabMetaData", namespace="core")
    number = NWBAttributeSpec("number", "its number", "int")
    namespace.add_spec(
        "cage.yaml",
        NWBGroupSpec(
            f"a cage, as of {version}", attributes=[number], neurodata_type_def="Cage", neurodata_type_inc="LabMetaData"
        ),
    )
    namespace.export("namespace.yaml", outdir=str(folder))
    type_map = get_type_map()
    type_map.load_namespaces(str(folder / "namespace.yaml"))
    return BuildManager(type_map)


def write_cage(path):
    manager = manager_with_extension(path.parent, "0.9.0")
    cage = manager.type_map.get_dt_container_cls("Cage", "ndx-cage")(name="cage", number=7)
    with open_nwb(path, "w", manager=manager) as io:
        io.write(blank_nwbfile(lab_meta_data=[cage]))
    return path


@pytest.mark.parametrize("route", ["write", "convert", "edited export"])
def test_an_extension_reads_without_being_installed(tmp_path, route):
    store = tmp_path / "out.zarr"
    if route == "write":
        write_cage(store)
    elif route == "convert":
        convert(write_cage(tmp_path / "in.nwb"), store)
    else:
        with open_nwb(write_cage(tmp_path / "in.nwb")) as source, NWBZarrIO(store, "w") as io:
            source.read().add_acquisition(series())
            io.export(source)
    cage = load(store).lab_meta_data["cage"]
    assert (type(cage).__name__, cage.number) == ("Cage", 7)


def test_versions_are_ordered_as_numbers(tmp_path):
    store = write_cage(tmp_path / "out.zarr")
    with NWBZarrIO(store, "r+", manager=manager_with_extension(tmp_path, "0.10.0")) as io:
        io.write(io.read())
    assert (store / "specifications/ndx-cage/0.9.0").exists()
    with NWBZarrIO(store, "r") as io:
        assert io.manager.namespace_catalog.get_spec("ndx-cage", "Cage").doc == "a cage, as of 0.10.0"


@pytest.mark.parametrize("name", ["copy.zarr", "copy.nwb"])
@pytest.mark.parametrize(("is_edited", "kept"), [(False, ["0.10.0", "0.9.0"]), (True, ["0.10.0"])])
def test_only_an_edited_export_drops_older_versions(tmp_path, name, is_edited, kept):
    store = write_cage(tmp_path / "out.zarr")
    with NWBZarrIO(store, "r+", manager=manager_with_extension(tmp_path, "0.10.0")) as io:
        io.write(io.read())
    with NWBZarrIO(store, "r") as source, open_nwb(tmp_path / name, "w") as io:
        if is_edited:
            source.read().add_acquisition(series())
        io.export(source, write_args={"link_data": False})
    with open_nwb(tmp_path / name) as io:
        assert sorted(io._file["specifications/ndx-cage"]) == kept
        assert io.read().lab_meta_data["cage"].number == 7


def test_the_newest_cached_version_is_loaded(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        io.write_attributes(io._file, {".specloc": "specifications"})
        for version in ("2.10.0", "2.9.0"):
            writer = ZarrSpecWriter(io._file.require_group(f"specifications/lab/{version}"))
            writer.write_spec({"groups": [{"data_type_def": "Rig", "doc": version}]}, "rig")
            namespace = {"name": "lab", "doc": "a lab", "version": version, "schema": [{"source": "rig"}]}
            writer.write_namespace(namespace, "namespace")
    catalog = NamespaceCatalog()
    ZarrIO.load_namespaces(catalog, tmp_path / "store")
    assert catalog.get_namespace("lab").version == "2.10.0"
