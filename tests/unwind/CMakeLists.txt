# The unwinder's tests. What is unwound is the test's own code, so compiler flags are part of each.

tacho_require_modules(LIBUNWIND test libunwind)

add_library(unwind_support OBJECT support.c)
target_link_libraries(unwind_support PUBLIC tacho_options PkgConfig::CMOCKA)

function(unwind_test name source)
  add_executable(unwind_${name} ${source})
  target_compile_options(unwind_${name} PRIVATE ${ARGN})
  target_link_libraries(unwind_${name} PRIVATE unwind_support tacho_unwind tacho_common)
  add_test(NAME unwind_${name} COMMAND unwind_${name})
endfunction()

foreach(level O0 O2)
  foreach(frames omit no-omit)
    unwind_test(agreement_${level}_${frames} agreement.c -${level} -f${frames}-frame-pointer)
    target_link_libraries(unwind_agreement_${level}_${frames} PRIVATE PkgConfig::LIBUNWIND)
  endforeach()
endforeach()

unwind_test(cache cache.c)
unwind_test(tables tables.c)
unwind_test(debug_frame debug_frame.c)
target_link_libraries(unwind_debug_frame PRIVATE z)
unwind_test(stacks stacks.c -O2 -fomit-frame-pointer)
target_link_options(unwind_stacks PRIVATE LINKER:-z,now)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  unwind_test(every_instruction every_instruction.c -O2 -fomit-frame-pointer -fno-builtin)
  target_link_options(unwind_every_instruction PRIVATE LINKER:-z,lazy)
endif()

unwind_test(reload reload.c)
target_compile_definitions(unwind_reload PRIVATE PLUGIN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
foreach(build_id sha1 none)
  foreach(bytes 200 400)
    set(plugin unwind_plugin_${build_id}_${bytes})
    add_library(${plugin} MODULE plugin.c)
    target_link_libraries(${plugin} PRIVATE tacho_options)
    target_compile_options(${plugin} PRIVATE -O2 -fomit-frame-pointer -DFRAME_BYTES=${bytes})
    target_link_options(${plugin} PRIVATE LINKER:--build-id=${build_id})
    set_target_properties(${plugin} PROPERTIES
      PREFIX "" OUTPUT_NAME ${build_id}_${bytes} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_dependencies(unwind_reload ${plugin})
  endforeach()
endforeach()

# Unwinding from outside. The children are built by hand, so that no sanitizer gets into them.
add_executable(unwind_outside outside.c)
target_link_libraries(unwind_outside PRIVATE tacho_command_parts PkgConfig::CMOCKA)
target_compile_definitions(unwind_outside PRIVATE CHILD_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
add_test(NAME unwind_outside COMMAND unwind_outside)
set_tests_properties(unwind_outside PROPERTIES TIMEOUT 120)

function(unwind_child name source)
  set(child ${CMAKE_CURRENT_BINARY_DIR}/unwind_child_${name})
  add_custom_command(OUTPUT ${child} DEPENDS ${source}
    COMMAND ${ARGN} -o ${child} ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  target_sources(unwind_outside PRIVATE ${child})
endfunction()

unwind_child(dynamic child.c ${CMAKE_C_COMPILER} -O2 -fomit-frame-pointer -Wl,--build-id)
unwind_child(framed child.c ${CMAKE_C_COMPILER} -O2 -fno-omit-frame-pointer)
unwind_child(static child.c ${CMAKE_C_COMPILER} -O2 -fomit-frame-pointer -static)
find_program(MUSL_COMPILER musl-gcc)
if(MUSL_COMPILER)
  unwind_child(musl child.c ${MUSL_COMPILER} -O2 -fomit-frame-pointer)
  unwind_child(musl_static child.c ${MUSL_COMPILER} -O2 -fomit-frame-pointer -static)
endif()
find_program(GO_COMPILER go)
if(GO_COMPILER AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  unwind_child(go child.go ${CMAKE_COMMAND} -E env CGO_ENABLED=0
    GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache ${GO_COMPILER} build)
endif()
