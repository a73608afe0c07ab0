"""Draw what `benchmarks.backend --json` wrote: python -m benchmarks.chart FIGURES.json CHART.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

SIDES = {
    "floor": {"label": "floor", "marker": "|", "color": "#444444", "s": 130},
    "ours": {"label": "this package", "marker": "o", "color": "#0b66c3", "s": 50, "zorder": 3},
    "hdf5": {"label": "HDF5 backend", "marker": "^", "color": "#1a9a6c", "s": 45},
    "peer": {"label": "hdmf-zarr 0.14", "marker": "s", "color": "#d9731a", "s": 42},
}


def draw(results, path):
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "chart"}
    figure, axes = plt.subplots(figsize=(7.5, 5), layout="constrained")
    for side, style in SIDES.items():
        points = [(found[side]["seconds"], row) for row, found in enumerate(results.values()) if side in found]
        axes.scatter(*zip(*points, strict=True), **style)
    axes.set(
        xscale="log", xlabel="seconds (further left is faster)", yticks=range(len(results)), yticklabels=list(results)
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(color="#e5e5e5")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(SIDES), frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
