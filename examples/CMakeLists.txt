# Each NAME.c is built into examples/NAME, where the tests run it.

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/library(_user)?\\.c$")
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  # That one finds its profiler at run time.
  if(NOT name STREQUAL "uprofiler")
    target_link_libraries(example_${name} PRIVATE tacho::tacho)
  endif()
  target_link_libraries(example_${name} PRIVATE tacho_options Threads::Threads)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()

# Neither the library nor its user is linked with Tacho.
add_library(example_library SHARED library.c)
target_link_libraries(example_library PRIVATE tacho::optional tacho_options)
set_target_properties(example_library PROPERTIES
  OUTPUT_NAME library LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
add_executable(example_library_user library_user.c)
target_link_libraries(example_library_user PRIVATE example_library tacho_options)
set_target_properties(example_library_user PROPERTIES
  OUTPUT_NAME library_user RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
