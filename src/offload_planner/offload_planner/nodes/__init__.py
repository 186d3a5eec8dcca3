"""The ROS side: these modules only translate."""
