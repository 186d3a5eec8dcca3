"""What the follower commands: a drone that takes `cmd_vel`, or an autopilot over MAVLink."""
