# grid: 1440 x 1440 x 40 cells (x, y, z)
# voxels: [pillars, 2, 5] float32
# channel order: x, y, z, intensity, time_lag
range: [-54, -54, -5, 54, 54, 3]
voxel_size: [0.075, 0.075, 0.2]
max_points: 2
max_pillars: 9
fields: [x, y, z, intensity, time_lag]
layout: raw
dtype: float32
fixed_shape: false
point_map: false
min_range: 0
sweep_min_range: 1
clip_z: true
