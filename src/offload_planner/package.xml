<?xml version="1.0"?>
<package format="3">
  <name>offload_planner</name>
  <version>0.2.0</version>
  <description>Decides where each path is planned, and serves the planning actions.</description>
  <maintainer email="maintainers@offload-planner.invalid">offload-planner maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>

  <exec_depend>cloud_bridge</exec_depend>
  <exec_depend>grid_planner</exec_depend>
  <exec_depend>map_monitor</exec_depend>
  <exec_depend>mos_monitor</exec_depend>
  <exec_depend>offload_core</exec_depend>
  <exec_depend>offload_flight</exec_depend>
  <exec_depend>offload_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
