"""Points to features on one CPU core, beside ONNX Runtime's encoder alone on the real rows.

PILLARIZE_TEST_DATA=... PYTHONPATH=build/python python benchmarks/python/encoder_speed.py
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import pillarize
from harness import data_folder, print_heading, print_row, race, require, scans

# Each encoder's scans, preset and channels.
MODELS = {
    "pfn_pointpillars_kitti.onnx": (
        "KITTI",
        "kitti",
        {"channels": "dc_x,dc_y,z,intensity,dm_x,dm_y,dm_z,dc_x,dc_y"},
    ),
    "pfe_centerpoint_waymo.onnx": ("Waymo", "waymo", {"layout": "pointpillars"}),
}


def with_rows(path: Path, rows: int) -> onnx.ModelProto:
    """The model for that many pillars, so that it spends no time on unused rows."""
    model = onnx.load(path)
    stated = model.graph.input[0].type.tensor_type.shape.dim[-3].dim_value
    for tensor in (*model.graph.input, *model.graph.output):
        for dim in tensor.type.tensor_type.shape.dim:
            if dim.dim_value == stated:
                dim.dim_value = rows
    for constant in (
        node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"
    ):
        shape = numpy_helper.to_array(constant)
        constant.CopyFrom(numpy_helper.from_array(np.where(shape == stated, rows, shape)))
    return model


def peer(path: Path, padded: pillarize.Result) -> Callable[[], np.ndarray]:
    """ONNX Runtime on one thread, with a frame's inputs made beforehand."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = with_rows(path, len(padded.coords))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    mask = np.arange(padded.spec.max_points) < padded.num_points[:, None]
    feed = {}
    for wanted, given in zip(session.get_inputs(), (padded.voxels, mask[..., None]), strict=False):
        wide = np.pad(given, [(0, 0), (0, 0), (0, wanted.shape[-1] - given.shape[-1])])
        feed[wanted.name] = wide.reshape(wanted.shape).astype(np.float32)
    return lambda: session.run(None, feed)[0]


def compare(path: Path, name: str, spec: pillarize.Spec, seconds: float) -> None:
    frames = scans(name)
    voxelize = pillarize.Voxelizer(spec, encoder=path)
    theirs = [peer(path, pillarize.Voxelizer(spec)(frame)) for frame in frames]
    for index, frame in enumerate(frames):
        require(np.abs(theirs[index]() - voxelize(frame).features).max() < 1e-4, name)
    calls = {"ours": lambda index: voxelize(frames[index]), "theirs": lambda index: theirs[index]()}
    times = race(calls, range(len(frames)), seconds)
    widths = repr(voxelize.encoder).removeprefix("<Encoder ").removesuffix(">")
    ratio = times["theirs"].p50 / times["ours"].p50
    print_row(f"{name}, {widths}", str(times["ours"]), str(times["theirs"]), f"{ratio:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each call")
    seconds = parser.parse_args().seconds
    if not (folder := data_folder()):
        raise SystemExit("PILLARIZE_TEST_DATA must name a folder that has the trained encoders")
    print_heading("Case", "pillarize, µs (p50 / p99)", "ONNX Runtime", "Speed-up")
    for file, (name, preset, keys) in MODELS.items():
        compare(folder / "models" / file, name, pillarize.Spec(preset, **keys), seconds)


if __name__ == "__main__":
    main()
