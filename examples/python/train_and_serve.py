"""From training to serving: a very small detector finds barrels in generated streets.

pip install torch onnx onnxscript onnxruntime safetensors
python train_and_serve.py build/bin/pillarize-server

The server gets the encoder's weights, and ONNX Runtime gets the rest of the network.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from safetensors.torch import save_file
from torch import nn

import pillarize
from pillarize.torch import PillarEncoder

CELL, CELLS, NEAREST = 0.4, 32, np.array([3.2, -6.4])
SPEC = pillarize.Spec(
    "kitti",
    layout="openpcdet",
    range=[*NEAREST, -3, *(NEAREST + CELL * CELLS), 1],
    voxel_size=[CELL, CELL, 4],
)
Cells = set[tuple[int, int]]


def street(seed: int) -> tuple[np.ndarray, Cells]:
    """A scan with three barrels on the road, and the y and x of their cells."""
    random = np.random.default_rng(seed)
    cells = np.stack(
        [random.integers(1, 9, 3) + np.array([0, 11, 22]), random.integers(10, 22, 3)], 1
    )
    angles = random.uniform(0, 2 * np.pi, (3, 40))
    rims = 0.15 * np.stack([np.cos(angles), np.sin(angles)], 2)
    xy = (NEAREST + CELL * (cells[:, None] + 0.5) + rims).reshape(-1, 2)
    barrels = np.column_stack([xy, random.uniform([-1.7, 0.7], [-0.7, 1], (len(xy), 2))])
    points = np.vstack([barrels, pillarize.sample_scan(10_000, seed)]).astype(np.float32)
    return points, {(y, x) for x, y in cells.tolist()}


def train() -> tuple[PillarEncoder, nn.Module]:
    torch.manual_seed(0)
    encoder = PillarEncoder(SPEC, num_filters=[16], momentum=0.1)
    backbone = nn.Sequential(nn.Conv2d(16, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 1))
    detector = nn.Sequential(encoder, backbone)
    optimizer = torch.optim.Adam(detector.parameters(), lr=0.02)
    loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(10.0))
    for step in range(120):
        scans, answers = zip(*(street(2 * step + frame) for frame in range(2)), strict=True)
        target = torch.zeros(2, 1, CELLS, CELLS)
        for frame, cells in enumerate(answers):
            for y, x in cells:
                target[frame, 0, y, x] = 1
        optimizer.zero_grad()
        loss(detector([torch.from_numpy(scan) for scan in scans]), target).backward()
        optimizer.step()
    return encoder.eval(), backbone.eval()


def save(encoder: PillarEncoder, backbone: nn.Module, folder: Path) -> None:
    (folder / "spec.yaml").write_text(encoder.spec.to_yaml())
    save_file(encoder.state_dict(), folder / "encoder.safetensors")
    canvas = torch.zeros(1, 16, CELLS, CELLS)
    file = folder / "backbone.onnx"
    torch.onnx.export(backbone, (canvas,), file, input_names=["canvas"], verbose=False)


def detections(scores: np.ndarray) -> Cells:
    return {(y, x) for y, x in np.argwhere(scores[0, 0] > 0).tolist()}


def compare(encoder: PillarEncoder, backbone: nn.Module, address: str, folder: Path) -> None:
    """On streets that training has not seen."""
    client = pillarize.Client(address, model="barrels", canvas=True)
    session = onnxruntime.InferenceSession(folder / "backbone.onnx")
    found = false = 0
    for seed in range(1000, 1010):
        points, answer = street(seed)
        served = client(points).canvas
        detected = detections(session.run(None, {"canvas": served})[0])
        with torch.no_grad():
            canvas = encoder(torch.from_numpy(points))
            assert served.tobytes() == canvas.numpy().tobytes()
            assert detected == detections(backbone(canvas).numpy())
        found, false = found + len(detected & answer), false + len(detected - answer)
    print(f"found {found} of 30 barrels, with {false} false alarms, the same as in PyTorch")


def main(server_program: str) -> None:
    encoder, backbone = train()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save(encoder, backbone, folder)
        address = f"unix:{folder}/socket"
        command = [server_program, "--listen", address]
        command += ["--model", f"barrels={folder}/spec.yaml"]
        command += ["--encoder", f"barrels={folder}/encoder.safetensors"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()  # It is listening.
                compare(encoder, backbone, address, folder)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
