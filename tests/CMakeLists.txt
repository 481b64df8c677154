# unit/NAME.c is a cmocka program. hosts/NAME.c is a program that the tests in e2e/ record. A folder
# with a CMakeLists.txt of its own holds programs that need special flags.

tacho_require_modules(CMOCKA test cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

file(GLOB sources CONFIGURE_DEPENDS unit/*.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(unit_${name} ${source})
  target_link_libraries(unit_${name} PRIVATE tacho_command_parts PkgConfig::CMOCKA)
  add_test(NAME unit_${name} COMMAND unit_${name})
endforeach()

# The end-to-end tests use Tacho as a user has it: installed. They run under the system's Python,
# which is the one that sees the distribution's packages.
set(prefix ${PROJECT_BINARY_DIR}/prefix)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)

file(GLOB modules CONFIGURE_DEPENDS e2e/test_*.py)
foreach(module ${modules})
  get_filename_component(name ${module} NAME_WE)
  string(REGEX REPLACE "^test_" "e2e_" name ${name})
  add_test(NAME ${name} COMMAND /usr/bin/python3 -m pytest ${module})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED installed TIMEOUT 600
    ENVIRONMENT "TACHO_BUILD_DIR=${PROJECT_BINARY_DIR};TACHO_PREFIX=${prefix}")
endforeach()

# Rough seconds, so that the longest start first and no core idles at the end.
set(longest races hosts_surroundings real_servers sampling why install hosts_signals real_programs
  html run docs fleet arm64 packages attach run_anything kept_files hosts_life crashes outside
  html_profile html_timeline html_timeline_data why_chains)
set(seconds 200 120 80 50 50 45 35 30 30 30 25 25 20 20 60 50 50 40 40 30 70 50 50 60)
foreach(name cost IN ZIP_LISTS longest seconds)
  set_tests_properties(e2e_${name} PROPERTIES COST ${cost})
endforeach()
set_tests_properties(install PROPERTIES COST 1000)

add_library(leak_check OBJECT leak_check.c)
target_link_libraries(leak_check PRIVATE tacho_options)
get_directory_property(examples DIRECTORY ../examples BUILDSYSTEM_TARGETS)
if(TACHO_SANITIZE STREQUAL "address")
  list(REMOVE_ITEM examples example_library)
  foreach(example ${examples})
    target_link_libraries(${example} PRIVATE leak_check)
  endforeach()
endif()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
