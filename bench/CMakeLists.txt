add_executable(frames frames.c)
target_link_libraries(frames PRIVATE nzrt::nzrt OpenMP::OpenMP_C)
