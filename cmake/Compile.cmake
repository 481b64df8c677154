# Compiler settings that every target of the project shares.

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_library(tacho_options INTERFACE)
target_include_directories(tacho_options INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(tacho_options INTERFACE
  _GNU_SOURCE TACHO_VERSION_TEXT="${PROJECT_VERSION}")
target_compile_options(tacho_options INTERFACE
  -Wall -Wextra -Wshadow -Wformat=2
  $<$<COMPILE_LANGUAGE:C>:-std=gnu11 -Wstrict-prototypes -Wmissing-prototypes>
  $<$<COMPILE_LANGUAGE:CXX>:-std=gnu++17>)
# A new compiler's new warning should stop a developer, not somebody who only wants to install.
if(TACHO_TESTS)
  target_compile_options(tacho_options INTERFACE -Werror)
endif()

if(TACHO_SANITIZE STREQUAL "address")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
elseif(TACHO_SANITIZE STREQUAL "fuzzer")
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
elseif(TACHO_SANITIZE STREQUAL "thread")
  # GCC warns of every fence, which its ThreadSanitizer does not model.
  add_compile_options(-fsanitize=thread $<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=thread)
elseif(TACHO_SANITIZE)
  message(FATAL_ERROR "TACHO_SANITIZE is '${TACHO_SANITIZE}'; set it to address, thread or fuzzer")
endif()

# Sets OUT to the C files of the given folders under src/.
function(tacho_sources out)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(${out} ${files} PARENT_SCOPE)
endfunction()
