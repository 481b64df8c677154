# standalone/tacho: the command's own objects, linked statically. scripts/standalone builds it.

tacho_notices(standalone_notices ${PROJECT_SOURCE_DIR}/scripts/standalone-notices)

add_executable(tacho_standalone src/tool/cli/standalone.c ${standalone_notices}
  $<TARGET_OBJECTS:tacho_main> $<TARGET_OBJECTS:tacho_commands> $<TARGET_OBJECTS:tacho_network_stubs>)
add_dependencies(tacho_standalone tacho_command_parts tacho_messages)
# Archives by file, because their targets would bring the shared libraries along.
target_link_libraries(tacho_standalone PRIVATE tacho_options
  $<TARGET_FILE:tacho_command_parts> $<TARGET_FILE:tacho_messages> ${IBERTY_LIBRARY}
  ${PROTOBUF_C_STATIC_LDFLAGS} ${NCURSES_STATIC_LDFLAGS} ${COMMAND_DEPS_STATIC_LDFLAGS} m)
target_link_options(tacho_standalone PRIVATE -static-pie -s
  LINKER:--gc-sections,--wrap=dlopen,--wrap=getpwuid,--wrap=getpwuid_r,--wrap=getpwnam_r)
set_target_properties(tacho_standalone PROPERTIES OUTPUT_NAME tacho
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standalone)
if(NOT TACHO_TESTS OR NOT EXISTS /etc/debian_version)
  set_target_properties(tacho_standalone PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
