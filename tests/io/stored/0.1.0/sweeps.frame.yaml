clouds:
  - file: a.npy
    columns: [x, y, z, intensity]
    stamp_ns: 1700000000050000000
    pose: {rotation: [1, 0, 0, 0.01], translation: [500, 20, 0]}
  - file: b.npy
    columns: [x, y, z, intensity]
    stamp_ns: 1700000000100000000
    pose: {rotation: [1, 0, 0, 0], translation: [501, 20, 0]}
