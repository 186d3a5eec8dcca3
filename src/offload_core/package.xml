<?xml version="1.0"?>
<package format="3">
  <name>offload_core</name>
  <version>0.2.0</version>
  <description>What the drone and the server share: settings, the planner protocol, the work queue and ROS glue.</description>
  <maintainer email="maintainers@offload-planner.invalid">offload-planner maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>

  <exec_depend>grid_planner</exec_depend>
  <exec_depend>offload_interfaces</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>action_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>unique_identifier_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
