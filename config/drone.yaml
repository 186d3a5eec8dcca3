# The settings that most drones change. docs/settings.md lists them all.
/**:
  ros__parameters:
    robot_radius: 0.25
    inflation_radius: 0.75
    allow_unknown: false
    # cloud: ["planner.example.org:7447"]
    # edge: ["van=192.168.1.10:7447"]
    # certs: /etc/offload/drone1
