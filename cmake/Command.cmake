# The tacho command. Its parts form an archive so that tests can link them.

find_package(PkgConfig REQUIRED)
pkg_check_modules(COMMAND_DEPS REQUIRED IMPORTED_TARGET glib-2.0 libdw libelf libzstd zlib yajl)
find_library(IBERTY_LIBRARY iberty REQUIRED)

tacho_sources(sources base store symbols analysis export)
add_library(tacho_command_parts STATIC ${sources} $<TARGET_OBJECTS:tacho_format>)
target_link_libraries(tacho_command_parts PUBLIC
  tacho_options PkgConfig::COMMAND_DEPS ${IBERTY_LIBRARY} m)

tacho_sources(sources cli)
add_executable(tacho_command ${sources})
target_link_libraries(tacho_command PRIVATE tacho_command_parts)
set_target_properties(tacho_command PROPERTIES OUTPUT_NAME tacho)
