"""Training without padding. Importing this registers the operators in torch.ops.pillarize."""

from . import _scatter  # noqa: F401 - for its operators
from ._encoder import PillarEncoder
from ._reductions import pillar_broadcast, pillar_max, pillar_mean, pillar_sum
from ._voxelize import uncollate

__all__ = [
    "PillarEncoder",
    "pillar_broadcast",
    "pillar_max",
    "pillar_mean",
    "pillar_sum",
    "uncollate",
]
