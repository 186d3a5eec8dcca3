string IDLE=idle
string PLANNING=planning
string FLYING=flying
string PAUSED=paused
string WAITING=waiting
string ARRIVED=arrived
string FAILED=failed

std_msgs/Header header
string state
string reason
uint32 waypoint  # the index of the one that the drone is bound for
float64 distance_left  # metres; legs that are not planned yet count as straight lines
float64 time_left  # seconds, an estimate
