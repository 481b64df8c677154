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
  -Wall -Wextra -Wshadow -Wformat=2 -Werror
  $<$<COMPILE_LANGUAGE:C>:-std=gnu11 -Wstrict-prototypes -Wmissing-prototypes>)

# Sets OUT to the C files of the given folders under src/.
function(tacho_sources out)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(${out} ${files} PARENT_SCOPE)
endfunction()
