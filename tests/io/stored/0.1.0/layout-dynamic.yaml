# grid: 432 x 496 x 1 cells (x, y, z)
# voxels: none
range: [0, -39.68, -3, 69.12, 39.68, 1]
voxel_size: [0.16, 0.16, 4]
fields: [x, y, z, intensity]
layout: dynamic
dtype: float32
fixed_shape: false
point_map: true
min_range: 0
sweep_min_range: 0
clip_z: true
