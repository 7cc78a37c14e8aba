"""Hypothesis strategies: small grids, and points that crowd their cells and sit on their edges."""

import numpy as np
from hypothesis import strategies as st

import pillarize
from expectations import LAYOUTS

DERIVED = ["dm_x", "dm_y", "dm_z", "dc_x", "dc_y", "dc_z", "distance", "dc_distance"]
EXTRA_FIELDS = ["intensity", "time_lag", "elongation", "ring"]
COUNTS = st.sampled_from([0, 1, 15, 16, 17, 31, 32, 33, 1025]) | st.integers(0, 600)
RANDOM = st.integers(0, 2**32 - 1).map(np.random.default_rng)
SELDOM = st.sampled_from([False, False, True])
POLICIES = st.fixed_dictionaries(
    {
        "keep_pillars": st.sampled_from(["first", "nearest", "front"]),
        "keep_points": st.sampled_from(["first", "random"]),
        "seed": st.integers(0, 2**32 - 1),
    }
)


@st.composite
def grids(draw):
    sizes = [draw(st.sampled_from([0.05, 0.075, 0.1, 0.16, 0.2, 0.32, 1, 4])) for _ in "xyz"]
    cells = [draw(st.integers(1, 40)), draw(st.integers(1, 40)), draw(st.sampled_from([1, 1, 7]))]
    low = [draw(st.sampled_from([0, -0.8, -3, -39.68, -74.88, 10])) for _ in "xyz"]
    high = [round(lo + size * n, 6) for lo, size, n in zip(low, sizes, cells, strict=True)]
    return {
        "range": low + high,
        "voxel_size": sizes,
        "max_points": draw(st.sampled_from([1, 2, 5, 20, 32, 33, 100])),
        "max_pillars": draw(st.sampled_from([1, 2, 30, 400])),
        "fields": ["x", "y", "z", *draw(st.lists(st.sampled_from(EXTRA_FIELDS), unique=True))],
    }


@st.composite
def specs(draw, for_encoder=False):
    keys = draw(grids())
    own_channels = st.lists(st.sampled_from(keys["fields"] + DERIVED), min_size=1, unique=True)
    layout = draw(st.sampled_from([*LAYOUTS[: 4 if for_encoder else None], None]))
    keys |= {"layout": layout} if layout else {"channels": draw(own_channels)}
    if layout == "dynamic":
        keys |= {"max_points": None, "max_pillars": None}
    else:
        keys["packed"] = layout != "mean" and draw(SELDOM)
        if (for_encoder or keys["packed"] or layout == "mean") and draw(SELDOM):
            keys["capped"] = False
        else:
            keys |= {"fixed_shape": not keys["packed"] and draw(st.booleans()), **draw(POLICIES)}
        keys["point_map"] = draw(st.booleans())
        keys |= {"dtype": draw(st.sampled_from(["float32", "float16"]))}
    if "intensity" in keys["fields"]:
        keys["scale"] = draw(st.sampled_from([None, {"intensity": 1 / 255}]))
    if "elongation" in keys["fields"]:
        keys["fill"] = {"elongation": 0.3}
    one_layer = pillarize.Spec(**keys).grid_size[2] == 1
    return pillarize.Spec(
        **keys,
        min_range=draw(st.sampled_from([0, 0, 0.5])),
        sweep_min_range=draw(st.sampled_from([0, 1])),
        clip_z=not one_layer or draw(st.booleans()),
    )


@st.composite
def layers(draw, channels):
    """An encoder's weights and biases."""
    widths = st.lists(st.integers(1, 40) | st.just(64), min_size=1, max_size=3)
    random, drawn = draw(RANDOM), []
    for width in draw(widths):
        inputs = 2 * len(drawn[-1][1]) if drawn else channels
        weights = random.normal(0, inputs**-0.5, (width, inputs))
        drawn.append((np.float32(weights), np.float32(random.normal(0, 1, width))))
    return drawn


@st.composite
def coordinates(draw, spec, finite=False):
    """[N, 3] float64."""
    count, random = draw(COUNTS), draw(RANDOM)
    low, size, cells = np.array(spec.range[:3]), np.array(spec.voxel_size), np.array(spec.grid_size)
    spread = draw(st.sampled_from([0.02, 0.3, 1.2]))
    place = (random.random(3) + spread * (random.random((count, 3)) - 0.5)) * cells
    edge = (low + size * np.round(place)).astype(np.float32)
    edge += np.spacing(edge) * random.integers(-2, 3, edge.shape).astype(np.float32)
    xyz = np.where(random.random((count, 3)) < 0.3, edge, low + size * place)
    odd = [0.0, -0.0, 1e-45, -1e-45, 1e6] + ([] if finite else [np.nan, np.inf, -np.inf, 3e38])
    return np.where(random.random((count, 3)) < 0.02, random.choice(odd, (count, 3)), xyz)


@st.composite
def clouds(draw, spec):
    xyz, random = draw(coordinates(spec)), draw(RANDOM)
    types = dict.fromkeys("xyz", draw(st.sampled_from(["f4", "f4", "f8", "f2"])))
    types |= {"intensity": draw(st.sampled_from(["f4", "u1", "u2", "f8"])), "ring": "i4"}
    points = np.zeros(len(xyz), np.dtype(list(types.items()), align=draw(st.booleans())))
    with np.errstate(over="ignore"):
        points["x"], points["y"], points["z"] = xyz.T
    points["intensity"] = random.random(len(xyz)) * 255
    points["ring"] = random.integers(-100_000, 100_000, len(xyz))
    moved = pillarize.make_pose([1, *random.normal(0, 0.002, 3)], random.normal(0, 0.1, 3))
    return pillarize.Cloud(
        points,
        transform=moved if draw(st.booleans()) else None,
        time_lag=draw(st.sampled_from([0, 0.05])),
    )


def batches(spec):
    frames = st.lists(clouds(spec), min_size=1, max_size=3).map(pillarize.Frame)
    return st.lists(frames, min_size=1, max_size=3)
