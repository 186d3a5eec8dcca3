"""The drone's nodes in place of Nav2's planner_server. It takes drone.launch.py's arguments."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import SetRemap
from launch_ros.substitutions import FindPackageShare


def generate_launch_description():
    share = FindPackageShare("offload_planner")
    drone = PythonLaunchDescriptionSource([share, "/launch/drone.launch.py"])
    return LaunchDescription(
        [
            DeclareLaunchArgument("costmap", default_value="global_costmap/costmap"),
            DeclareLaunchArgument("params_file", default_value=[share, "/config/nav2.yaml"]),
            GroupAction(
                [SetRemap("map", LaunchConfiguration("costmap")), IncludeLaunchDescription(drone)]
            ),
        ]
    )
