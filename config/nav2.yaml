# For planning on a Nav2 costmap, which is already inflated and blocks at 99.
/**:
  ros__parameters:
    robot_radius: 0.0
    inflation_radius: 0.0
    occupied_threshold: 99
    allow_unknown: true
    map_source: map
