"""`offload demo`: the whole system on one machine, over an emulated link."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage, FindPackageShare


def generate_launch_description():
    offload = ExecutableInPackage("offload", "offload_tools")
    return LaunchDescription(
        [
            DeclareLaunchArgument("map", default_value="", description="By default, a city"),
            DeclareLaunchArgument("rviz", default_value="false"),
            ExecuteProcess(
                cmd=[offload, "demo", LaunchConfiguration("map"), "--namespace=/demo"],
                name="demo",
                output="screen",
                on_exit=Shutdown(),
            ),
            Node(
                package="rviz2",
                executable="rviz2",
                namespace="demo",
                arguments=["-d", [FindPackageShare("offload_planner"), "/config/offload.rviz"]],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
        ]
    )
