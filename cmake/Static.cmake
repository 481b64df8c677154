# libtacho.a: one object whose only global names are the public ones, and a few weak wrappers.
# Each public function is a stub
# from src/lib/interpose/static/, which jumps to libtacho.so if the process has loaded it.

# Writes a line for each public function, with the function's name in place of every NAME.
function(tacho_write_per_function path line)
  foreach(function ${public_functions})
    string(REPLACE NAME ${function} expanded "${line}\n")
    string(APPEND lines "${expanded}")
  endforeach()
  file(CONFIGURE OUTPUT ${path} CONTENT "${lines}")
endfunction()

set(static_dir ${PROJECT_BINARY_DIR}/static)
tacho_write_per_function(${static_dir}/renames "NAME own_NAME\nstub_NAME NAME")
tacho_write_per_function(${static_dir}/globals "NAME")

tacho_library_part(tacho_forward lib/interpose/static)

set(zeroed_script ${CMAKE_CURRENT_LIST_DIR}/zeroed.ld)
set(parts ${TACHO_LIBRARY_PARTS} tacho_forward)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
# Section groups are dissolved: the final link could discard one that a now local name lives in.
add_custom_command(OUTPUT ${static_dir}/tacho.o
  COMMAND ${CMAKE_LINKER} --relocatable --script=${zeroed_script} ${TACHO_GUARD_OPTIONS}
    -o whole.o ${objects}
  COMMAND ${CMAKE_OBJCOPY} --redefine-syms=renames --remove-section=.group whole.o
  COMMAND ${CMAKE_OBJCOPY} --keep-global-symbols=globals --keep-global-symbol=tacho_gate_
    -G sigaction -G signal -G sigaltstack -G prctl -G syscall -G capset
    whole.o tacho.o
  DEPENDS ${parts} ${objects} ${zeroed_script} ${static_dir}/renames ${static_dir}/globals
  WORKING_DIRECTORY ${static_dir}
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(tacho_static STATIC ${static_dir}/tacho.o)
add_library(tacho::static ALIAS tacho_static)
set_target_properties(tacho_static PROPERTIES
  OUTPUT_NAME tacho EXPORT_NAME static LINKER_LANGUAGE C)
target_include_directories(tacho_static INTERFACE "$<BUILD_INTERFACE:${public_includes}>")
# A program that calls nothing in the archive must still get it, and a plugin that holds it must
# not be unloaded from under the signal handler.
target_link_options(tacho_static INTERFACE LINKER:--undefined=tacho_gate_,-z,nodelete)
