# What was expected of one backend, and what it did. Times are seconds, or NaN if there is none.
string place  # the backend: "local", or a server's name
float64 predicted_time
float64 predicted_deviation
float64 started_after
float64 actual_time  # from its start to its end
bool finished  # false if it failed, or was cancelled because another won
float64 search_time
uint64 expanded
