import warnings

import numcodecs
import pynwb
import pytest
from pynwb.spec import NWBGroupSpec, NWBNamespaceBuilder

from hdmf_zarr import NWBZarrIO, ZarrDataIO, ZarrIO


@pytest.mark.parametrize("io_class", [ZarrIO, NWBZarrIO])
@pytest.mark.parametrize(("name", "value"), [("synchronizer", True), ("object_codec_class", numcodecs.JSON)])
def test_a_keyword_without_effect_warns_at_the_callers_line(tmp_path, io_class, name, value):
    with pytest.deprecated_call(match=f"'{name}' has no effect") as caught:
        io = io_class(tmp_path / "store", "w", **{name: value})
    io.close()
    assert [warning.filename for warning in caught if warning.category is DeprecationWarning] == [__file__]
    assert getattr(io, name) is value


def test_spellings_that_ask_for_nothing_or_work_do_not_warn(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)
        ZarrIO(tmp_path / "store", "x", synchronizer=False, object_codec_class=None).close()
        assert ZarrDataIO([1], compressor=numcodecs.Zstd(3)).io_settings == {"compressors": numcodecs.Zstd(3)}


def test_both_spellings_of_the_compressor_are_refused():
    with pytest.raises(TypeError, match="not both"):
        ZarrDataIO([1], compressor=True, compressors=False)


@pytest.fixture
def extension(tmp_path):
    builder = NWBNamespaceBuilder(doc="a rig", name="ndx-rig", version="0.1.0", author="a lab", contact="none")
    builder.include_namespace("core")
    builder.add_spec("rig.yaml", NWBGroupSpec("a rig", neurodata_type_def="Rig", neurodata_type_inc="LabMetaData"))
    builder.export("rig.namespace.yaml", outdir=str(tmp_path))
    return tmp_path / "rig.namespace.yaml"


def type_map_with(path):
    type_map = pynwb.get_type_map()
    type_map.load_namespaces(str(path))
    return type_map


@pytest.mark.parametrize("spelled", [str, lambda path: [path], type_map_with])
def test_extensions_are_loaded_for_that_io_alone(tmp_path, extension, spelled):
    with NWBZarrIO(tmp_path / "store", "w", extensions=spelled(extension)) as io:
        assert io.manager.type_map.get_dt_container_cls("Rig", "ndx-rig").__name__ == "Rig"
    assert "ndx-rig" not in pynwb.available_namespaces()


def test_bad_extensions(tmp_path, extension):
    with pytest.raises(ValueError, match="cannot be specified together"):
        NWBZarrIO(tmp_path / "store", "w", manager=pynwb.get_manager(), extensions=str(extension))
    with pytest.raises(ValueError, match="neither a path nor a TypeMap"):
        NWBZarrIO(tmp_path / "store", "w", extensions=[5])
    assert not (tmp_path / "store").exists()
