# From the supervisor to the follower: this stretch has just been checked, and may be flown for a
# moment. With no points it means stop, and so does silence.
std_msgs/Header header
uint64 supervisor  # drawn at its start, so that two of them are noticed
float64[] points  # x, y, z of each, from the drone's place on its path
float64 room  # metres that the drone may stray from the first part of it
