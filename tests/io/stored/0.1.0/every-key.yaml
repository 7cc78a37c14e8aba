# grid: 313 x 313 x 1 cells (x, y, z)
# voxels: [pillars, 3, 12] float16
# channel order: time_lag, ring, intensity, z, dm_x, dm_y, dm_z, dc_x, dc_y, dc_z, distance, dc_distance
range: [0, -25, -3, 50, 25, 1]
voxel_size: [0.16, 0.16, 4]
grid_size: [313, 313, 1]
max_points: 3
max_pillars: 8
fields: [x, y, z, intensity, ring, time_lag]
channels: [time_lag, ring, intensity, z, dm_x, dm_y, dm_z, dc_x, dc_y, dc_z, distance, dc_distance]
dtype: float16
fixed_shape: true
point_map: true
scale: {intensity: 0.00392156862745098}
fill: {ring: 7}
min_range: 0.25
sweep_min_range: 1
clip_z: false
