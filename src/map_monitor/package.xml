<?xml version="1.0"?>
<package format="3">
  <name>map_monitor</name>
  <version>0.2.0</version>
  <description>Keeps the current map, and publishes its occupancy and the predicted depth of each request.</description>
  <maintainer email="maintainers@offload-planner.invalid">offload-planner maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>

  <exec_depend>grid_planner</exec_depend>
  <exec_depend>offload_core</exec_depend>
  <exec_depend>offload_geo</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>map_msgs</exec_depend>
  <exec_depend>octomap_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
