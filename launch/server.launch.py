"""A planning server."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.substitutions import LaunchConfiguration
from launch_ros.substitutions import ExecutableInPackage

ARGUMENTS = {"listen": "127.0.0.1:7447", "certs": "", "workers": "0"}


def generate_launch_description():
    flags = [[f"--{name}=", LaunchConfiguration(name)] for name in ARGUMENTS]
    offload = ExecutableInPackage("offload", "offload_tools")
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=value)
                for name, value in ARGUMENTS.items()
            ),
            ExecuteProcess(cmd=[offload, "serve", *flags], name="server", output="screen"),
        ]
    )
