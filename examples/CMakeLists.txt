find_package(Threads REQUIRED)

add_executable(example_server server.c)
target_link_libraries(example_server PRIVATE tacho::tacho tacho_options Threads::Threads)
set_target_properties(example_server PROPERTIES
  OUTPUT_NAME server RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(example_totals totals.c)
target_link_libraries(example_totals PRIVATE tacho::tacho tacho_options)
set_target_properties(example_totals PROPERTIES
  OUTPUT_NAME totals RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(example_uprofiler uprofiler.c)
target_link_libraries(example_uprofiler PRIVATE tacho_options)
set_target_properties(example_uprofiler PROPERTIES
  OUTPUT_NAME uprofiler RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(example_markers markers.c)
target_link_libraries(example_markers PRIVATE tacho::tacho tacho_options)
set_target_properties(example_markers PROPERTIES
  OUTPUT_NAME markers RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(example_snapshots snapshots.c)
target_link_libraries(example_snapshots PRIVATE tacho::tacho tacho_options)
set_target_properties(example_snapshots PROPERTIES
  OUTPUT_NAME snapshots RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
