# Inputs, predictions, choice, outcome and timings of one request.
std_msgs/Header header
geometry_msgs/Point start
geometry_msgs/Point goal
bool urgent
float64 occupancy  # %
float64 predicted_depth  # cells
ServerStatus[] servers

string policy
string choice  # the backend that was expected to be quickest, or "race" if the policy had no view
Attempt[] attempts

string planned_by
uint16 error_code
float64 cost
float64 decision_time  # seconds
float64 total_time
