cmake_minimum_required(VERSION 3.16)
project(offload_planner NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
ament_python_install_package(${PROJECT_NAME})
include(../../cmake/launch_files.cmake)
install_launch_files(${PROJECT_NAME})
ament_package()
