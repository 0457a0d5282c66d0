find_package(PNG REQUIRED)

add_executable(backbone lidar/backbone.c lidar/picture.c lidar/street.c)
target_link_libraries(backbone PRIVATE nzrt::nzrt PNG::PNG m)
