<?xml version="1.0"?>
<package format="3">
  <name>grid_planner</name>
  <version>0.2.0</version>
  <description>Exact shortest paths on occupancy grids, with no ROS and no network.</description>
  <maintainer email="maintainers@offload-planner.invalid">offload-planner maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <exec_depend>python3-venv</exec_depend>


  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
