preset: autoware
max_points: 2
max_pillars: 9
