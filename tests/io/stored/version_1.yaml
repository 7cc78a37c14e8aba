range: [-51.2, -51.2, -5, 51.2, 51.2, 3]
voxel_size: [0.2, 0.2, 8]
grid_size: [512, 512, 1]
max_points: 7
max_pillars: 40000
fields: [x, y, z, intensity, time_lag]
channels: [x, dm_z, distance]
dtype: float16
fixed_shape: true
point_map: true
scale: {intensity: 1/255}
fill: {intensity: 0.5}
min_range: 0.25
sweep_min_range: 1
clip_z: false
