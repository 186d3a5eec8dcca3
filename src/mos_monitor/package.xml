<?xml version="1.0"?>
<package format="3">
  <name>mos_monitor</name>
  <version>0.2.0</version>
  <description>Measures RTT, loss and speed to each server, and rates the link.</description>
  <maintainer email="maintainers@offload-planner.invalid">offload-planner maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>

  <exec_depend>cloud_bridge</exec_depend>
  <exec_depend>grid_planner</exec_depend>
  <exec_depend>offload_core</exec_depend>
  <exec_depend>offload_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>std_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
