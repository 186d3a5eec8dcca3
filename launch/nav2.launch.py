"""The drone's nodes in place of Nav2's planner_server.

It takes drone.launch.py's arguments, but for `map` and `params_file`: those would be inherited from
Nav2's bring-up, and mean something else there.
"""

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import SetRemap
from launch_ros.substitutions import FindPackageShare

SHARE = FindPackageShare("offload_planner")


def drone(context):
    namespace = context.launch_configurations["namespace"].strip("/")
    arguments = {
        "map": "",
        "params_file": LaunchConfiguration("planner_params_file"),
        "namespace": namespace and f"/{namespace}",  # Nav2's bring-up may have pushed it already
    }
    source = PythonLaunchDescriptionSource([SHARE, "/launch/drone.launch.py"])
    return [IncludeLaunchDescription(source, launch_arguments=arguments.items())]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("costmap", default_value="global_costmap/costmap"),
            DeclareLaunchArgument("namespace", default_value=""),
            DeclareLaunchArgument(
                "planner_params_file", default_value=[SHARE, "/config/nav2.yaml"]
            ),
            GroupAction(
                [SetRemap("map", LaunchConfiguration("costmap")), OpaqueFunction(function=drone)]
            ),
        ]
    )
