import pillarize

points = pillarize.sample_scan()  # or np.fromfile("000000.bin", np.float32).reshape(-1, 4)
voxelize = pillarize.Voxelizer("kitti", layout="openpcdet")
out = voxelize(points)
print(out.voxels.shape, out.coords.shape, out.stats[0])
