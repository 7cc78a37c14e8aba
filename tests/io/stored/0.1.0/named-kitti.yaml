preset: kitti
max_points: 2
max_pillars: 9
