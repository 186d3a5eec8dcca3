geometry_msgs/PoseStamped pose
bool use_yaw  # stop here, and face as the pose does
float64 dwell  # seconds to stay
string name
