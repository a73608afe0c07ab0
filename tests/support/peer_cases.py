"""Parts of an NWB file that between them hold all that hdmf can build. They run on every pynwb from 2.5 on.

A case adds to a file. ``chunked`` wraps an array in the ``DataIO`` of the backend that is being written.
"""

import tempfile
from datetime import datetime, timedelta, timezone
from functools import cache

import numpy as np
from hdmf.data_utils import DataChunkIterator
from pynwb import NWBFile, TimeSeries, get_class, load_namespaces
from pynwb.base import ImageReferences, Images
from pynwb.ecephys import ElectricalSeries
from pynwb.file import Subject
from pynwb.image import GrayscaleImage
from pynwb.ophys import ImageSegmentation, OpticalChannel
from pynwb.spec import NWBAttributeSpec, NWBDatasetSpec, NWBDtypeSpec, NWBGroupSpec, NWBNamespaceBuilder, NWBRefSpec

START = datetime(2020, 1, 2, 3, 4, 5, 678000, timezone(timedelta(hours=-8)))


def blank():
    return NWBFile("ünï 🧠", "peer", START, file_create_date=[START, START])


def add_series(nwbfile, name, data, **fields):
    clock = {} if "timestamps" in fields else {"rate": 10.0}
    nwbfile.add_acquisition(made := TimeSeries(name=name, data=data, unit="V", **clock, **fields))
    return made


def add_electrodes(nwbfile):
    device = nwbfile.create_device("probe")
    groups = [nwbfile.create_electrode_group(name, "a shank", "CA1", device) for name in ("left", "rïght")]
    for number in range(4):
        nwbfile.add_electrode(group=groups[number % 2], location="CA1", x=float(number))
    return groups


def numbers(nwbfile, chunked):
    for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"):
        add_series(nwbfile, code, np.array([np.iinfo(code).min, 0, np.iinfo(code).max], code))
    for code in ("f4", "f8"):
        add_series(nwbfile, code, np.array([np.nan, -np.inf, -0.0, 0.1], code), resolution=float("nan"))
    add_series(nwbfile, "flags", np.array([True, False, True]))
    add_series(nwbfile, "lists", [[1, 2], [3, 4]], starting_time=0.0)
    add_series(nwbfile, "floats", [0.1, 0.2], starting_time=2.5, conversion=1e-6)
    add_series(nwbfile, "nothing", np.zeros((0, 3), "i2"))
    add_series(nwbfile, "chunked", chunked(np.arange(4200, dtype="i2").reshape(100, 6, 7), chunks=(30, 4, 7)))
    add_series(nwbfile, "gaps", chunked(np.repeat([0.0, 7.0, 1.0], 10), chunks=(10,), fillvalue=7.0))
    add_series(nwbfile, "streamed", DataChunkIterator(iter(np.arange(60.0).reshape(20, 3)), buffer_size=7))


def text(nwbfile, chunked):
    nwbfile.subject = Subject(subject_id="", description="line\nbreak", date_of_birth=START)
    nwbfile.keywords, nwbfile.experimenter, nwbfile.notes = ["", "ünï 🧠", "x" * 700], ("A", "B"), "NaN"
    add_series(nwbfile, "words", ["a", "bb", "é"], comments='"quoted" \\ <b>')
    nwbfile.add_trial_column("outcome", "text")
    nwbfile.add_trial_column("code", "bytes")
    for number in range(3):
        nwbfile.add_trial(float(number), number + 0.5, outcome="é" * number, code=b"c%d" % number)


def tables(nwbfile, chunked):
    groups = add_electrodes(nwbfile)
    region = nwbfile.create_electrode_table_region([3, 0], "two")
    nwbfile.add_acquisition(ElectricalSeries(name="lfp", data=np.ones((5, 2), "i2"), electrodes=region, rate=5.0))
    for number, count in enumerate([200, 0, 50]):
        times = np.arange(count, dtype=float)
        nwbfile.add_unit(spike_times=times, electrodes=[number, 3], electrode_group=groups[number % 2])


def epochs(nwbfile, chunked):
    first = add_series(nwbfile, "first", np.arange(500.0), timestamps=np.arange(500) / 10)
    second = add_series(nwbfile, "second", np.arange(500, dtype="f4"), timestamps=first)
    for number in range(40):
        nwbfile.add_epoch(float(number), number + 1.0, ["a", "bé"][: number % 3], [first, second][: 1 + number % 2])


def masks(nwbfile, chunked):
    plane = nwbfile.create_imaging_plane(
        name="plane",
        optical_channel=OpticalChannel("green", "a channel", 500.0),
        description="a plane",
        device=nwbfile.create_device("scope"),
        excitation_lambda=600.0,
        indicator="GFP",
        location="V1",
    )
    nwbfile.create_processing_module("ophys", "cells").add(segmentation := ImageSegmentation())
    flat = segmentation.create_plane_segmentation(description="cells", imaging_plane=plane, name="flat")
    flat.add_roi(pixel_mask=[(1, 2, 0.5), (3, 4, 1.0)])
    flat.add_roi(pixel_mask=[(5, 6, 0.25), (7, 8, 0.75)])
    deep = segmentation.create_plane_segmentation(description="cells", imaging_plane=plane, name="deep")
    deep.add_roi(voxel_mask=[(1, 2, 3, 0.5), (4, 5, 6, 1.5)])


def images(nwbfile, chunked):
    pictures = [GrayscaleImage(name=f"picture{n}", data=np.full((2, 3), n, "u1")) for n in range(3)]
    order = ImageReferences(name="order_of_images", data=pictures[::-1])
    nwbfile.add_acquisition(Images(name="pictures", images=pictures, order_of_images=order))


def position(nwbfile, chunked):
    nwbfile.create_electrode_group("placed", "a shank", "CA1", nwbfile.create_device("arm"), position=(1.0, 2.0, 3.5))


def extension(nwbfile, chunked):
    series = add_series(nwbfile, "series", [1.0])
    fields = {"count": np.int32(-7), "ratio": np.float32(0.5), "is_good": True, "grid": np.array([["a", "é"]], object)}
    attributes = {"favourite": series, "limits": [-np.inf, 1.5], "unknown": float("nan"), "names": ["a", "b"]}
    nwbfile.add_lab_meta_data(extension_class()(name="extras", **fields, **attributes))


def records(nwbfile, chunked):
    rows = np.array([(1, "é", 0.5), (2, "x" * 600, -1.0)], [("n", "i4"), ("label", "O"), ("weight", "f4")])
    nwbfile.add_lab_meta_data(extension_class()(name="records", records=rows))


def mixed_records(nwbfile, chunked):
    series = add_series(nwbfile, "mentioned", [1.0])
    rows = np.array([("é", series), ("", series)], [("label", "O"), ("series", "O")])
    nwbfile.add_lab_meta_data(extension_class()(name="mixed", mentions=rows))


@cache
def extension_class():
    def dataset(name, dtype, **fields):
        return NWBDatasetSpec("optional", name=name, dtype=dtype, quantity="?", **fields)

    def attribute(name, dtype, **fields):
        return NWBAttributeSpec(name, "optional", dtype, required=False, **fields)

    def compound(**fields):
        return [NWBDtypeSpec(name, "a field", dtype) for name, dtype in fields.items()]

    series = NWBRefSpec("TimeSeries", "object")
    spec = NWBGroupSpec(
        "Extras",
        neurodata_type_def="PeerExtras",
        neurodata_type_inc="LabMetaData",
        datasets=[
            dataset("count", "int32"),
            dataset("ratio", "float32"),
            dataset("is_good", "bool"),
            dataset("grid", "text", shape=[None, None]),
            dataset("records", compound(n="int32", label="text", weight="float32"), shape=[None]),
            dataset("mentions", compound(label="text", series=series), shape=[None]),
        ],
        attributes=[
            attribute("favourite", series),
            attribute("limits", "float64", shape=[None]),
            attribute("unknown", "float64"),
            attribute("names", "text", shape=[None]),
        ],
    )
    namespace = NWBNamespaceBuilder("Extras", "ndx-peer", version="0.1.0", author="A", contact="a@example.com")
    namespace.include_namespace("core")
    namespace.add_spec("ndx-peer.extensions.yaml", spec)
    with tempfile.TemporaryDirectory() as folder:
        namespace.export("ndx-peer.namespace.yaml", outdir=folder)
        load_namespaces(f"{folder}/ndx-peer.namespace.yaml")
    return get_class("PeerExtras", "ndx-peer")


CASES = {
    case.__name__: case
    for case in (numbers, text, tables, epochs, masks, images, position, extension, records, mixed_records)
}


def build(names, chunked):
    """A file with the cases in ``names``, which has spaces between them."""
    nwbfile = blank()
    for name in names.split():
        CASES[name](nwbfile, chunked)
    return nwbfile
