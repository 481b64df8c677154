# The tacho command. Its parts form an archive so that tests can link them.

tacho_require_modules(COMMAND_DEPS build glib-2.0 libdw libelf libzstd zlib sqlite3
  libmicrohttpd libcurl)
find_library(IBERTY_LIBRARY iberty)
if(NOT IBERTY_LIBRARY)
  tacho_fail_missing(libiberty build)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Protobuf.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Page.cmake)

tacho_sources(sources tool/util tool/symbols tool/recording tool/capture tool/analysis tool/query
  tool/export tool/report tool/fleet common/unwind)
add_library(tacho_command_parts STATIC ${sources} ${page_source} $<TARGET_OBJECTS:tacho_common>)
target_link_libraries(tacho_command_parts PUBLIC
  tacho_options tacho_messages PkgConfig::COMMAND_DEPS ${IBERTY_LIBRARY} m)
set_source_files_properties(src/tool/recording/chunks/columns.c PROPERTIES COMPILE_OPTIONS -O3) # vectorises

tacho_sources(sources tool/cli)
list(FILTER sources EXCLUDE REGEX "/src/tool/cli/(main|arguments)[.]c$")
add_library(tacho_commands OBJECT ${sources})
tacho_require_modules(NCURSES build ncursesw)
target_link_libraries(tacho_commands PUBLIC tacho_command_parts PkgConfig::NCURSES)

add_executable(tacho_command src/tool/cli/main.c src/tool/cli/arguments.c)
target_link_libraries(tacho_command PRIVATE tacho_commands)
set_target_properties(tacho_command PROPERTIES OUTPUT_NAME tacho)
