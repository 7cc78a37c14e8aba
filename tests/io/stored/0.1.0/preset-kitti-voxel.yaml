# grid: 1408 x 1600 x 40 cells (x, y, z)
# voxels: [pillars, 2, 4] float32
# channel order: x, y, z, intensity
range: [0, -40, -3, 70.4, 40, 1]
voxel_size: [0.05, 0.05, 0.1]
max_points: 2
max_pillars: 9
fields: [x, y, z, intensity]
layout: raw
dtype: float32
fixed_shape: false
point_map: false
min_range: 0
sweep_min_range: 0
clip_z: true
