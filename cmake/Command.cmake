# The tacho command. Its parts form an archive so that tests can link them.

tacho_require_modules(COMMAND_DEPS build glib-2.0 libdw libelf liblzma libzstd zlib sqlite3)
tacho_require_modules(NETWORK_DEPS build libmicrohttpd libcurl)
find_library(IBERTY_LIBRARY iberty)
if(NOT IBERTY_LIBRARY)
  tacho_fail_missing(libiberty build)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Protobuf.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Page.cmake)

tacho_sources(sources tool/launch tool/util tool/symbols tool/recording tool/capture tool/analysis tool/query
  tool/export tool/report tool/fleet common/unwind common/interpreter)
add_library(tacho_command_parts STATIC ${sources} ${page_source} $<TARGET_OBJECTS:tacho_common>)
target_link_libraries(tacho_command_parts PUBLIC
  tacho_options tacho_messages PkgConfig::COMMAND_DEPS PkgConfig::NETWORK_DEPS ${IBERTY_LIBRARY} m)
target_link_options(tacho_command_parts INTERFACE LINKER:--as-needed)
set_source_files_properties(src/tool/recording/chunks/columns.c PROPERTIES COMPILE_OPTIONS -O3) # vectorises

tacho_sources(sources tool/cli)
list(FILTER sources EXCLUDE REGEX "/src/tool/cli/(front|main|arguments|forward|standalone)[.]c$")
set(network_pattern "/src/tool/cli/(agent|push|view|fleet_[a-z]+)[.]c$")
set(network_sources ${sources})
list(FILTER network_sources INCLUDE REGEX ${network_pattern})
list(FILTER sources EXCLUDE REGEX ${network_pattern})
add_library(tacho_commands OBJECT ${sources})
tacho_require_modules(NCURSES build ncursesw)
target_link_libraries(tacho_commands PUBLIC tacho_command_parts PkgConfig::NCURSES)

add_library(tacho_network_commands OBJECT ${network_sources})
add_library(tacho_network_stubs OBJECT src/tool/cli/forward.c)
add_library(tacho_main OBJECT src/tool/cli/main.c src/tool/cli/arguments.c)
foreach(objects tacho_network_commands tacho_network_stubs tacho_main)
  target_link_libraries(${objects} PRIVATE tacho_command_parts)
endforeach()

# Sets NAME to a C file that holds the text of `tacho --licenses`. A command that prints more of it
# may follow.
function(tacho_notices name)
  set(texts LICENSE licenses/copyright web/vendor/LICENSE licenses/LGPL-2.1)
  list(TRANSFORM texts PREPEND ${PROJECT_SOURCE_DIR}/)
  set(script ${PROJECT_SOURCE_DIR}/cmake/Notices.cmake)
  add_custom_command(OUTPUT ${name}.c
    COMMAND ${CMAKE_COMMAND} "-DTEXTS=${texts}" -DMORE=${ARGN} -DOUTPUT=${name}.c -P ${script}
    DEPENDS ${texts} ${script} ${ARGN} ${PROJECT_SOURCE_DIR}/scripts/packages.txt
    VERBATIM)
  set(${name} ${PROJECT_BINARY_DIR}/${name}.c PARENT_SCOPE)
endfunction()

tacho_notices(notices)
add_library(tacho_notices OBJECT ${notices})

# The whole command, which bin/tacho becomes for those that speak HTTP. It has the same name so that
# ps and the journal show one.
add_executable(tacho_network)
target_link_libraries(tacho_network PRIVATE
  tacho_main tacho_commands tacho_network_commands tacho_notices)
set_target_properties(tacho_network PROPERTIES OUTPUT_NAME tacho
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/tacho)

# All that bin/tacho does not do by itself.
set(module_parts tacho_main tacho_commands tacho_network_stubs tacho_notices)
set(module_exports ${CMAKE_CURRENT_LIST_DIR}/command.map)
add_library(tacho_command_module MODULE)
target_link_libraries(tacho_command_module PRIVATE ${module_parts})
target_link_options(tacho_command_module PRIVATE LINKER:--version-script=${module_exports})
set_target_properties(tacho_command_module PROPERTIES PREFIX "" OUTPUT_NAME command
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tacho LINK_DEPENDS ${module_exports})
foreach(part ${module_parts} tacho_command_parts tacho_messages)
  target_compile_options(${part} PRIVATE -fPIC -fno-semantic-interposition)
endforeach()

tacho_sources(sources tool/launch)
add_executable(tacho_command src/tool/cli/front.c ${sources} $<TARGET_OBJECTS:tacho_common>)
target_link_libraries(tacho_command PRIVATE tacho_options)
target_link_options(tacho_command PRIVATE LINKER:--gc-sections,-z,noseparate-code)
set_target_properties(tacho_command PROPERTIES OUTPUT_NAME tacho)
add_dependencies(tacho_command tacho_command_module tacho_network)

if(NOT TACHO_SANITIZE)
  include(${CMAKE_CURRENT_LIST_DIR}/Standalone.cmake)
endif()
