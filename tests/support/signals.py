"""Made-up signals of the kinds that labs store, each of which wants another layout."""

import numpy as np


def drifting(random, shape):
    """Noise that changes slowly along the first axis."""
    spectrum = np.fft.rfft(random.normal(size=shape), axis=0).T
    return np.fft.irfft((spectrum / (1 - 0.97 * np.exp(-2j * np.pi * np.fft.rfftfreq(shape[0])))).T, shape[0], axis=0)


def signals():
    random = np.random.default_rng(0)
    voltages = (drifting(random, (3001, 37)) * 8 + random.normal(0, 300, 37)).astype("i2")
    floats = np.ascontiguousarray(drifting(random, (5000, 7)), "f4")
    floats[::97], floats[1::89], floats[5, 1] = np.nan, -0.0, np.inf
    floats.view("u4")[7, :2] = 0x7F800123, 0xFFC00456  # NaNs with a payload
    scene = random.integers(20, 200, (21, 23))
    return {
        "voltages": np.ascontiguousarray(voltages),
        "channel-major": np.ascontiguousarray(drifting(random, (9000, 9)).T * 8, "i2"),
        "big-endian": np.ascontiguousarray(voltages, ">i2"),
        "big-endian floats": floats.astype(">f4"),
        "floats": floats,
        "half floats": np.ascontiguousarray(voltages / 7, "f2"),
        "scaled": np.ascontiguousarray(voltages * np.float32(0.195)),
        "complex": np.ascontiguousarray(voltages[:500] * 1j, "c8"),
        "movie": random.poisson(scene, (130, 21, 23)).astype("u2"),
        "8-bit movie": (scene + random.normal(0, 1.5, (130, 21, 23))).astype("u1"),
        "colour movie": (scene[..., None] // [1, 2, 5] + random.integers(0, 3, (40, 21, 23, 3))).astype("u1"),
        "timestamps": np.arange(30_001) / 30_000 + 12.5,
        "spike times": np.sort(random.integers(0, 10**8, 20_000)) / 30_000,
        "extremes": random.choice(np.array([0, 1, 2**63, 2**64 - 1], "u8"), 3000),
        "flags": drifting(random, (50_001,)) > 0,
        "constant": np.full((700, 40), 7, "i4"),
        "tiny": np.array([[1.5, -0.0]]),
        "empty": np.zeros((0, 5), "i2"),
        "scalar": np.array(3, "i2"),
    }


SIGNALS = signals()
