# grid: 480 x 480 x 1 cells (x, y, z)
# voxels: [pillars, 2, 4] float32
# channel order: x, y, z, time_lag
range: [-76.8, -76.8, -4, 76.8, 76.8, 6]
voxel_size: [0.32, 0.32, 10]
max_points: 2
max_pillars: 9
fields: [x, y, z, time_lag]
layout: raw
dtype: float32
fixed_shape: false
point_map: false
min_range: 0
sweep_min_range: 0
clip_z: true
