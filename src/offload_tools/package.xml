<?xml version="1.0"?>
<package format="3">
  <name>offload_tools</name>
  <version>0.2.0</version>
  <description>The offload command: demo, link emulator, reports and experiments.</description>
  <maintainer email="maintainers@offload-planner.invalid">offload-planner maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>

  <exec_depend>cloud_bridge</exec_depend>
  <exec_depend>grid_planner</exec_depend>
  <exec_depend>map_monitor</exec_depend>
  <exec_depend>mos_monitor</exec_depend>
  <exec_depend>offload_core</exec_depend>
  <exec_depend>offload_geo</exec_depend>
  <exec_depend>offload_flight</exec_depend>
  <exec_depend>offload_interfaces</exec_depend>
  <exec_depend>offload_planner</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
