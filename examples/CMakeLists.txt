# Each NAME.c is built into examples/NAME, where the tests run it.

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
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
