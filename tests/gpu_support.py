import os

import pillarize


def missing_gpu():
    """Why no GPU can be used, or None. With PILLARIZE_REQUIRE_GPU, that is an error."""
    try:
        pillarize.Voxelizer("kitti", device="cuda")
    except pillarize.DeviceUnavailable as error:
        if os.environ.get("PILLARIZE_REQUIRE_GPU"):
            raise
        return str(error)
    return None
