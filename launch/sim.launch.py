"""`offload fly`: a flight in Gazebo. Afterwards the drone takes goals from rviz."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, Shutdown
from launch.conditions import IfCondition, UnlessCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage, FindPackageShare


def generate_launch_description():
    offload = ExecutableInPackage("offload", "offload_tools")
    headless = LaunchConfiguration("headless")
    fly = [offload, "fly", LaunchConfiguration("map"), "--namespace=/sim", "--stay"]
    options = {"name": "fly", "output": "screen", "on_exit": Shutdown()}
    return LaunchDescription(
        [
            DeclareLaunchArgument("map", default_value="", description="By default, a city"),
            DeclareLaunchArgument("headless", default_value="false"),
            DeclareLaunchArgument("rviz", default_value="false"),
            ExecuteProcess(cmd=[*fly, "--headless"], condition=IfCondition(headless), **options),
            ExecuteProcess(cmd=fly, condition=UnlessCondition(headless), **options),
            Node(
                package="rviz2",
                executable="rviz2",
                namespace="sim",
                arguments=["-d", [FindPackageShare("offload_planner"), "/config/offload.rviz"]],
                parameters=[{"use_sim_time": True}],
                remappings=[("/clock", "clock")],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
        ]
    )
