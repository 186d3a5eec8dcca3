# From the link to an autopilot, on each change and five times a second.
uint8 AIRBORNE=0
uint8 ON_GROUND=1
uint8 TAKING_OFF=2
uint8 LANDING=3

std_msgs/Header header
uint8 phase
bool is_obeying  # it is in GUIDED or OFFBOARD, on our request
string fault  # why it cannot be flown now
string refusal  # why it has not yet done as it was told
uint32 takeovers  # rises with each change of mode that we did not command
string takeover  # the last
uint32 resets  # rises with each jump of its position, and each move of its origin
string reset  # the last

# On a site.
Datum datum  # that its positions are given by
float64[] standing  # its own latitude, longitude and altitude, while it is disarmed
float64[] stored  # rows of MAV_CMD, param1, latitude and longitude: its fence and rally points
float64 ceiling  # the z of its fence
