"""Run by a Python that has PhysicsNeMo: FOLDER, and ``first`` or ``last`` for when to import that package."""

import pickle
import sys

folder, order = sys.argv[1:]
if order == "first":
    import physicsnemo.datapipes  # noqa: F401

from hdmf_zarr.samples import TensorStoreZarrReader, ZarrReader  # noqa: E402

window = {"coordinated_subsampling": {"n_points": 15, "target_keys": ["coords", "areas"]}}
made = [(kind(folder), kind(folder, **window)) for kind in (TensorStoreZarrReader, ZarrReader)]
made += pickle.loads(pickle.dumps(made))
made[0][0][0]
assert ("physicsnemo" in sys.modules) == (order == "first")

from physicsnemo import datapipes  # noqa: E402


def batches(reader, epoch=0, **options):
    scale = datapipes.Normalize(["params"], method="mean_std", means={"params": 1.0}, stds={"params": 2.0})
    dataset = datapipes.Dataset(reader, transforms=[scale], device="cpu")
    both = datapipes.MultiDataset(dataset, datapipes.Dataset(reader))
    loader = datapipes.DataLoader(both, batch_size=2, shuffle=True, collate_metadata=True, **{"seed": 1} | options)
    loader.set_epoch(epoch)
    found = [({key: (value.dtype, value.tolist()) for key, value in data.items()}, notes) for data, notes in loader]
    names = sorted(dataset.field_names)
    both.close()
    return names, found


for whole, windows in made:
    for options in {}, {"prefetch_factor": 0}:
        assert batches(whole, **options) == batches(datapipes.TensorStoreZarrReader(folder), **options)
    assert batches(windows) == batches(pickle.loads(pickle.dumps(windows))) == batches(made[0][1])
    starts = []
    for options in {}, {"epoch": 1}, {"seed": 2}:
        starts.append({})
        for data, notes in batches(windows, **options)[1]:
            for coords, areas, note in zip(data["coords"][1], data["areas"][1], notes, strict=True):
                rows = list(range(int(areas[0]), int(areas[0]) + 15))
                assert areas == rows == [point[0] for point in coords] and rows[0] // 1000 == note["index"]
                starts[-1][note["index"]] = rows[0]
    assert len(starts[0]) == 4 and starts[1] != starts[0] != starts[2]
print(f"{len(made)} kinds of reader")
