# The libraries that run inside the user's process.

# Skylake and its kin decode a jump that crosses a 32-byte boundary the slow way every time.
include(CheckCCompilerFlag)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(align_branches -Wa,-mbranches-within-32B-boundaries)
else()
  set(align_branches -mbranches-within-32B-boundaries)
endif()
check_c_compiler_flag(${align_branches} TACHO_CAN_ALIGN_BRANCHES)

function(tacho_library_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" EXCEPT "")
  tacho_sources(sources ${part_UNPARSED_ARGUMENTS})
  if(part_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/src/${part_EXCEPT}")
  endif()
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE tacho_options)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  # The static archive is made with objcopy, which cannot rename inside a compiler's bytecode.
  target_compile_options(${name} PRIVATE -fno-lto)
  # In a program that links the archive, a lazily bound call would double a handler's stack use.
  target_compile_options(${name} PRIVATE -fno-plt)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    # The heap's peak is kept by a 16-byte compare-and-swap.
    target_compile_options(${name} PRIVATE -mcx16)
  endif()
  if(TACHO_CAN_ALIGN_BRANCHES)
    target_compile_options(${name} PRIVATE ${align_branches})
  endif()
endfunction()

tacho_library_part(tacho_common common/format common/settings common/region common/proc)
tacho_library_part(tacho_unwind common/unwind common/interpreter lib/core/unwind)
set(sandbox ${PROJECT_SOURCE_DIR}/src/lib/core/sandbox.c ${PROJECT_SOURCE_DIR}/src/lib/core/seccomp_filter.c)
target_sources(tacho_unwind PRIVATE ${sandbox})
tacho_library_part(tacho_recorder lib/core lib/api lib/probes lib/runtime
  EXCEPT "lib/core/(unwind/|sandbox.c|seccomp_filter.c)")
tacho_library_part(tacho_guards lib/interpose/guards)
set(TACHO_LIBRARY_PARTS tacho_common tacho_unwind tacho_recorder tacho_guards)

# The libraries' own calls of these functions go to the guards.
set(guards ${PROJECT_SOURCE_DIR}/src/lib/interpose/guards/guards.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${guards})
file(STRINGS ${guards} TACHO_GUARD_OPTIONS REGEX "^GUARD")
list(TRANSFORM TACHO_GUARD_OPTIONS REPLACE "^[A-Z_]+.([a-z0-9_]+),.*" "--wrap=\\1")
list(JOIN TACHO_GUARD_OPTIONS "," guard_options)
target_link_options(tacho_guards INTERFACE LINKER:${guard_options})

add_library(tacho SHARED)
add_library(tacho::tacho ALIAS tacho)
target_link_libraries(tacho PRIVATE ${TACHO_LIBRARY_PARTS})
target_include_directories(tacho INTERFACE "$<BUILD_INTERFACE:${public_includes}>")
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(tacho PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
# -z now: binding a call lazily would double a signal handler's use of the stack.
# -z nodelete: the handler and the service thread outlive a dlclose().
# -Bsymbolic-functions: the library's own calls must not reach a static copy in the program.
# --export-dynamic-symbol: but a sanitizer must still see its threads and handlers.
target_link_options(tacho PRIVATE LINKER:-z,now LINKER:-z,nodelete LINKER:-Bsymbolic-functions
  LINKER:--export-dynamic-symbol=pthread_create,--export-dynamic-symbol=sigaction
  LINKER:--export-dynamic-symbol=pthread_join
  LINKER:--version-script=${exports} $<$<NOT:$<BOOL:${TACHO_SANITIZE}>>:LINKER:-z,defs>)
# Every process pays for each segment and each page that it touches. Sorting puts the section of
# src/lib/core/sparse.h last.
set(quick_start LINKER:-z,noseparate-code LINKER:--sort-section=name)
target_link_options(tacho PRIVATE ${quick_start})
# A program that calls nothing in the library must still load it.
target_link_options(tacho INTERFACE
  "LINKER:--push-state,--no-as-needed,$<TARGET_LINKER_FILE:tacho::tacho>,--pop-state")

tacho_library_part(tacho_wrappers lib/interpose/preload)
# These keep a program unharmed and its recording right, or tell who ended a wait, so one that is only linked needs them too.
tacho_library_part(tacho_essential_wrappers lib/interpose/essential)
tacho_library_part(tacho_linked_wrappers lib/interpose/linked)
target_link_libraries(tacho PRIVATE tacho_essential_wrappers tacho_linked_wrappers)
# Some wrappers run before a sanitizer has started. Those of malloc and sleeps also rely on tail calls.
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/real.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/address_limit.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/signals.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/lib/interpose/preload/heap.c
  ${PROJECT_SOURCE_DIR}/src/lib/probes/heap_entries.c
  ${PROJECT_SOURCE_DIR}/src/lib/core/exports.c ${PROJECT_SOURCE_DIR}/src/lib/core/own_stack.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/waits.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/futexes.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/file_locks.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/lockf.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/locks.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/conditions.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/spin_locks.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/kills.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/linked/sleeps.c PROPERTIES
  COMPILE_OPTIONS "-fno-sanitize=all;-fno-builtin;-O2")
set_source_files_properties(${sandbox} ${guards}
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/essential/sandboxes.c
  ${PROJECT_SOURCE_DIR}/src/lib/interpose/static/sandboxes.c PROPERTIES
  COMPILE_OPTIONS "-fno-sanitize=all;-O2")
add_library(tacho_preload SHARED)
target_link_libraries(tacho_preload PRIVATE tacho_wrappers tacho_essential_wrappers tacho_guards tacho)
target_link_options(tacho_preload PRIVATE LINKER:-z,now ${quick_start})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  set(versions LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/wrappers-${CMAKE_SYSTEM_PROCESSOR}.map)
  target_link_options(tacho_preload PRIVATE ${versions})
  target_link_options(tacho PRIVATE ${versions})
endif()
set_target_properties(tacho_preload PROPERTIES
  OUTPUT_NAME tacho-preload INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

include(${CMAKE_CURRENT_LIST_DIR}/Loader.cmake)
