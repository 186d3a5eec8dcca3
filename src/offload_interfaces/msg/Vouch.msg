# From the supervisor to the follower: these next moments have just been checked, and may be flown.
# With no setpoints it means stop, and so does silence.
uint8 FLY=0
uint8 TAKE_CONTROL=1
uint8 TAKE_OFF=2
uint8 LAND=3
uint8 RELEASE=4

std_msgs/Header header
uint64 supervisor  # drawn at its start, so that two of them are noticed
uint8 manoeuvre
float64[] setpoints  # every 0.05 s: t, x, y, z, vx, vy, vz, ax, ay, az, yaw, yaw rate
float64[4] rates  # the most speed, climb, descent and yaw rate
float64 leash  # metres from its setpoint, beyond which the drone is stopped
uint64 epoch  # the vehicle's takeovers and resets together; an autopilot obeys no other
