"""Glue between ROS and the plain classes. Only this and the node modules import rclpy."""
