import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROTO = ROOT / "proto/pillarize/v1/voxelizer.proto"
GOLDEN_TENSORS = ("voxels", "coords", "num_points")


def digest(data):
    """As the golden tables give it."""
    return hashlib.sha256(data).hexdigest()[:16]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=100, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")
