# A libFuzzer target for each parser. scripts/fuzz runs them; every other build gives them a main()
# that replays the inputs which once found a fault, or which reach much of the code.

foreach(name file region settings eh_frame perf_map)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE tacho_command_parts)
  if(TACHO_SANITIZE STREQUAL "fuzzer")
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
    target_compile_definitions(fuzz_${name} PRIVATE $<$<BOOL:${TACHO_SANITIZE}>:IS_SANITIZED>)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/inputs/${name})
    set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 120)
  endif()
endforeach()

target_sources(fuzz_file PRIVATE consume.c)
target_sources(fuzz_region PRIVATE consume.c)
