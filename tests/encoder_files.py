"""A small encoder in the forms that training frameworks and exporters give it.

Run with a folder, it writes them there, for the fuzzer to start from.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import save_file

PILLARS, POINTS, CHANNELS = 6, 32, 10
NORM = ("weight", "bias", "running_mean", "running_var")


def state_dict(widths=(4, 8), linear="pfn_layers.{}.linear", norm="pfn_layers.{}.norm"):
    random = np.random.default_rng(0)
    state = {}
    for i, (inputs, outputs) in enumerate(
        zip([CHANNELS, *2 * np.array(widths)], widths, strict=False)
    ):
        state[f"{linear.format(i)}.weight"] = random.normal(0, 0.2, (outputs, inputs))
        state |= {f"{norm.format(i)}.{name}": random.normal(size=outputs) for name in NORM}
        state[f"{norm.format(i)}.running_var"] = random.uniform(0.01, 2, outputs)
    return {name: array.astype(np.float32) for name, array in state.items()}


class Graph:
    """graph.Relu(x) adds a node and returns its output. Arrays become initializers."""

    def __init__(self):
        self.nodes, self.stored = [], []

    def __getattr__(self, op):
        def add(*inputs, **attributes):
            name = f"{op}_{len(self.nodes)}"
            names = [x if isinstance(x, str) else self.store(np.asarray(x)) for x in inputs]
            self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
            return name

        return add

    def store(self, array):
        self.stored.append(numpy_helper.from_array(array, f"onnx::{len(self.stored)}"))
        return self.stored[-1].name

    def model(self, output, inputs):
        described = [helper.make_tensor_value_info(n, 1, shape) for n, shape in inputs.items()]
        outputs = [helper.make_tensor_value_info(output, 1, None)]
        graph = helper.make_graph(self.nodes, "net", described, outputs, self.stored)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def onnx_model(form="matmul", pillars=PILLARS, activation="Relu", pooling="ReduceMax", after=None):
    """`after(graph, features)` gives the output of a whole network."""
    state, g = state_dict(), Graph()
    inputs = {"voxels": [pillars, POINTS, CHANNELS]}
    x = "voxels"
    if form == "conv":
        inputs = {"mask": [pillars, POINTS, 1], "voxels": [pillars, POINTS, CHANNELS + 1]}
        x = g.Transpose(g.Mul("mask", g.Slice(x, [0], [CHANNELS], [2])), perm=[0, 2, 1])
    points, channels = (2, 1) if form == "conv" else (1, 2)
    for i in range(2):
        weights = state[f"pfn_layers.{i}.linear.weight"]
        norm = [state[f"pfn_layers.{i}.norm.{name}"] for name in NORM]
        if form == "conv":
            # Here the pooled values come first.
            weights = np.roll(weights, 4 * i, axis=1)
            x = g.BatchNormalization(g.Conv(x, weights[..., None]), *norm, epsilon=1e-3)
        elif form == "gemm":
            x = g.Gemm(g.Reshape(x, [-1, weights.shape[1]]), weights, transB=1)
            shape = g.Concat(g.Gather(g.Shape("voxels"), [0, 1]), [-1], axis=0)
            x = g.Reshape(g.BatchNormalization(x, *norm, epsilon=1e-3), shape)
        else:
            x = g.Transpose(g.MatMul(x, g.Transpose(weights)), perm=[0, 2, 1])
            x = g.Transpose(g.BatchNormalization(x, *norm, epsilon=1e-3), perm=[0, 2, 1])
        x = getattr(g, activation)(x)
        pooled = getattr(g, pooling)(x, axes=[points], keepdims=1 - i)
        if i == 0:
            both = [x, g.Tile(pooled, [POINTS if axis == points else 1 for axis in range(3)])]
            x = g.Concat(*both[:: -1 if form == "conv" else 1], axis=channels)
    return g.model(after(g, pooled) if after else pooled, inputs)


def backbone(g, features):
    rows = g.Gather(g.Unsqueeze(features, [0]), 0)
    features = g.Reshape(g.Expand(rows, [PILLARS, 8]), g.Abs([PILLARS, 8]))
    canvas = g.ScatterND(np.zeros((16, 8), np.float32), np.arange(PILLARS)[:, None], features)
    image = g.Reshape(g.Transpose(canvas), [1, 8, 4, 4])
    return g.Sigmoid(g.Conv(image, np.ones((2, 8, 3, 3), np.float32)))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for each in ("matmul", "gemm", "conv"):
        onnx.save(onnx_model(each, "pillars"), folder / f"{each}.onnx")
    onnx.save(onnx_model(after=backbone), folder / "network.onnx")
    save_file(state_dict(), folder / "encoder.safetensors")
