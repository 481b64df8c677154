# Small programs for the tests in e2e/ to record. The file's name decides what is built:
#
#   NAME.c, NAME.cpp   a program linked with libtacho.so
#   plain_NAME.c       a program that knows nothing of Tacho
#   awkward_NAME.c     a linked program, and awkward_NAME_optional, which uses TACHO_OPTIONAL
#   lib_NAME.c         lib_NAME.so, which needs libtacho.so only if it calls it

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  if(name MATCHES "^lib_")
    add_library(${name} MODULE ${source})
    set_target_properties(${name} PROPERTIES
      PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    target_link_libraries(${name} PRIVATE -Wl,--as-needed $<TARGET_LINKER_FILE:tacho>)
    add_dependencies(${name} tacho)
    set_target_properties(${name} PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:tacho>)
  else()
    add_executable(${name} ${source})
    if(NOT name MATCHES "^plain_")
      target_link_libraries(${name} PRIVATE tacho)
    endif()
  endif()
  if(name MATCHES "^awkward_")
    add_executable(${name}_optional ${source})
    target_compile_definitions(${name}_optional PRIVATE TACHO_OPTIONAL)
    target_include_directories(${name}_optional PRIVATE ${PROJECT_BINARY_DIR}/include)
    list(APPEND name ${name}_optional)
  endif()
  foreach(target ${name})
    target_link_libraries(${target} PRIVATE tacho_options Threads::Threads m)
    if(TACHO_SANITIZE STREQUAL "address" AND NOT name MATCHES "^lib_")
      target_link_libraries(${target} PRIVATE leak_check)
    endif()
    # Tests expect the same frames whatever the build type.
    target_compile_options(${target} PRIVATE -O2 -g)
  endforeach()
endforeach()

tacho_require_modules(ABSEIL test absl_synchronization)
target_link_libraries(chain_cxx PRIVATE PkgConfig::ABSEIL)
