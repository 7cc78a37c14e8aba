# grid: 468 x 468 x 1 cells (x, y, z)
# voxels: [pillars, 2, 5] float32
# channel order: x, y, z, intensity, elongation
range: [-74.88, -74.88, -2, 74.88, 74.88, 4]
voxel_size: [0.32, 0.32, 6]
max_points: 2
max_pillars: 150000
fields: [x, y, z, intensity, elongation]
layout: raw
dtype: float32
fixed_shape: false
point_map: false
fill: {elongation: 0.5}
min_range: 0
sweep_min_range: 0
clip_z: true
