# tacho_messages: the encoders that protobuf-c generates from the exports' .proto files.
#
# They are generated while configuring, so that the linter finds their headers without a build.

tacho_require_modules(PROTOBUF_C build libprotobuf-c)
find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
  tacho_fail_missing(protoc-c build)
endif()

set(messages_dir ${PROJECT_BINARY_DIR}/messages)
file(MAKE_DIRECTORY ${messages_dir}/new)
add_library(tacho_messages STATIC)
target_include_directories(tacho_messages SYSTEM PUBLIC ${messages_dir})
target_link_libraries(tacho_messages PUBLIC PkgConfig::PROTOBUF_C)

file(GLOB_RECURSE protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.proto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${protos})
foreach(proto ${protos})
  get_filename_component(folder ${proto} DIRECTORY)
  get_filename_component(name ${proto} NAME_WE)
  execute_process(COMMAND ${PROTOC_C} --proto_path=${folder} --c_out=${messages_dir}/new ${proto}
    COMMAND_ERROR_IS_FATAL ANY)
  foreach(file ${name}.pb-c.c ${name}.pb-c.h)
    file(COPY_FILE ${messages_dir}/new/${file} ${messages_dir}/${file} ONLY_IF_DIFFERENT)
  endforeach()
  target_sources(tacho_messages PRIVATE ${messages_dir}/${name}.pb-c.c)
endforeach()
