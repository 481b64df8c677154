# unit/NAME.c is a cmocka program. hosts/NAME.c is a program that the tests in e2e/ record. A folder
# with a CMakeLists.txt of its own holds programs that need special flags.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

file(GLOB sources CONFIGURE_DEPENDS unit/*.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(unit_${name} ${source})
  target_link_libraries(unit_${name} PRIVATE tacho_command_parts PkgConfig::CMOCKA)
  add_test(NAME unit_${name} COMMAND unit_${name})
endforeach()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
