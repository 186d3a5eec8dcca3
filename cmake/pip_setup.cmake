# Under pip, ROS is in the isolated build environment, and the virtual environment is the prefix.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import ament_package; print(ament_package.__path__[0])"
  OUTPUT_VARIABLE ament_package_folder
  OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(ros_prefix ${ament_package_folder}/../../../.. ABSOLUTE)
list(PREPEND CMAKE_PREFIX_PATH ${ros_prefix})
set(ENV{AMENT_PREFIX_PATH} ${ros_prefix})
set(PYTHON_INSTALL_DIR ${SKBUILD_PLATLIB_DIR} CACHE INTERNAL "")
install(CODE "set(CMAKE_INSTALL_PREFIX \"${SKBUILD_DATA_DIR}\")")

# pip installs the Python packages itself. This is the rest of what `ros2 launch` looks for.
include(${CMAKE_CURRENT_LIST_DIR}/launch_files.cmake)
foreach(package offload_planner offload_tools)
  install_launch_files(${package})
  file(WRITE ${CMAKE_BINARY_DIR}/markers/${package} "")
  install(FILES ${CMAKE_BINARY_DIR}/markers/${package}
    DESTINATION share/ament_index/resource_index/packages)
endforeach()
