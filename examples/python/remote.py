"""The same call on a server: one at a time, as a stream, and from asyncio.

python remote.py 127.0.0.1:50051
"""

import asyncio
import sys

import pillarize

address = sys.argv[1]
scans = [pillarize.sample_scan(seed=seed) for seed in range(3)]

with pillarize.Client(address, "kitti", layout="openpcdet", timeout=5) as voxelize:
    out = voxelize(scans[0])
    print(out.voxels.shape, out.transport)
    for out in voxelize.stream(scans):
        print(out.voxels.shape)


async def main() -> None:
    async with pillarize.AsyncClient(address, "kitti", layout="openpcdet") as voxelize:
        for out in await asyncio.gather(*map(voxelize, scans)):
            print(out.voxels.shape)


asyncio.run(main())
