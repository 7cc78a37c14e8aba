import hashlib
from pathlib import Path

ROOT = Path(__file__).parents[2]
GOLDEN_TENSORS = ("voxels", "coords", "num_points")


def digest(data):
    """As the golden tables give it."""
    return hashlib.sha256(data).hexdigest()[:16]
