import sys

import numpy as np
import tritonclient.grpc as triton

address, scan = sys.argv[1:]
points = np.fromfile(scan, np.float32).reshape(-1, 4)

with triton.InferenceServerClient(address) as client:
    tensor = triton.InferInput("points", points.shape, "FP32")
    tensor.set_data_from_numpy(points)
    result = client.infer("kitti", [tensor], parameters={"layout": "openpcdet"})

print(result.as_numpy("voxels").shape, result.as_numpy("coords").shape)
