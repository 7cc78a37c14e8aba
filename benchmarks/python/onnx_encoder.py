"""What users run after the voxelizer today: the encoder in ONNX Runtime, on padded voxels."""

import numpy as np
import onnx
import onnxruntime


class OnnxEncoder:
    """Runs on one thread, with its BatchNorms already folded into the layers."""

    def __init__(self, layers: list[tuple[np.ndarray, np.ndarray]]) -> None:
        steps, constants = [], {}
        for i, (weights, bias) in enumerate(layers):
            constants |= {f"w{i}": weights.T, f"b{i}": bias}
            if i > 0:
                steps.append(f"""
                    pooled{i} = ReduceMax<axes = [1]>(own{i - 1})
                    shape{i} = Shape(own{i - 1})
                    repeated{i} = Expand(pooled{i}, shape{i})
                    x{i} = Concat<axis = 2>(own{i - 1}, repeated{i})""")
            steps.append(f"""
                product{i} = MatMul(x{i}, w{i})
                sum{i} = Add(product{i}, b{i})
                own{i} = Relu(sum{i})""")
        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["" : 13]>
            encoder (float[P, N, {layers[0][0].shape[1]}] x0) => (float[P, C] features) {{
                {"".join(steps)}
                features = ReduceMax<axes = [1], keepdims = 0>(own{len(layers) - 1})
            }}""")
        for name, values in constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def __call__(self, voxels: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"x0": voxels})[0]
