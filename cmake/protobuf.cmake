# The reader of .pdmodel files is generated from translator/paddle.proto.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/paddle.pb-c.c ${generated}/paddle.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I ${PROJECT_SOURCE_DIR}/translator paddle.proto
  DEPENDS translator/paddle.proto)
add_library(nzrt_paddle_proto STATIC ${generated}/paddle.pb-c.c)
target_include_directories(nzrt_paddle_proto SYSTEM PUBLIC ${generated})
target_link_libraries(nzrt_paddle_proto PUBLIC PkgConfig::PROTOBUF_C)
target_link_libraries(nzrt PRIVATE nzrt_paddle_proto)
