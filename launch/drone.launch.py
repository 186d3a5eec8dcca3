"""The drone's nodes. The arguments here take the place of those in `params_file`."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition, UnlessCondition
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

CONFIG = PathJoinSubstitution([FindPackageShare("offload_planner"), "config"])
SETTINGS = {
    "map": "A map file to load and publish",
    "cloud": "Cloud servers, as [NAME=]HOST:PORT, with commas between",
    "edge": "Edge servers, likewise",
    "certs": "This drone's folder from `offload certs`",
    "policy": "How to choose where to plan",
    "autopilot": "A MAVLink address. The planner then starts a follower that outlives it",
}


def nodes(context):
    given = {
        name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name in SETTINGS
        if context.launch_configurations[name]
    }
    clock = {"use_sim_time": LaunchConfiguration("use_sim_time")}
    composed = LaunchConfiguration("use_composition")
    conditions = dict.fromkeys(("decision", "local", "bridge"), UnlessCondition(composed))
    conditions["all"] = IfCondition(composed)
    if "autopilot" not in given:
        conditions["follower"] = IfCondition(LaunchConfiguration("follow"))
    return [
        Node(
            package="offload_planner",
            executable="drone",
            arguments=[role],
            namespace=LaunchConfiguration("namespace"),
            parameters=[LaunchConfiguration("params_file"), given | clock],
            condition=condition,
            # The drone can do without its bridge, but not without the others.
            respawn=role == "bridge",
            respawn_delay=1.0,
            on_exit=None if role == "bridge" else Shutdown(),
            output="screen",
        )
        for role, condition in conditions.items()
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(n, default_value="", description=d)
                for n, d in SETTINGS.items()
            ),
            DeclareLaunchArgument("namespace", default_value=""),
            DeclareLaunchArgument("params_file", default_value=[CONFIG, "/drone.yaml"]),
            DeclareLaunchArgument("use_composition", default_value="true"),
            DeclareLaunchArgument("use_sim_time", default_value="false"),
            DeclareLaunchArgument("follow", default_value="false", description="Send `cmd_vel`"),
            DeclareLaunchArgument("rviz", default_value="false"),
            OpaqueFunction(function=nodes),
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=LaunchConfiguration("namespace"),
                arguments=["-d", [CONFIG, "/offload.rviz"]],
                parameters=[{"use_sim_time": LaunchConfiguration("use_sim_time")}],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
        ]
    )
