# grid: 432 x 496 x 1 cells (x, y, z)
# voxels: [pillars, 3, 10] float32
# channel order: dc_x, dc_y, dc_z, intensity, dm_x, dm_y, dm_z, dc_x, dc_y, dc_z
range: [0, -39.68, -3, 69.12, 39.68, 1]
voxel_size: [0.16, 0.16, 4]
max_points: 3
max_pillars: 40000
fields: [x, y, z, intensity]
layout: mmdet3d-legacy
dtype: float32
fixed_shape: false
point_map: false
min_range: 0
sweep_min_range: 0
clip_z: true
