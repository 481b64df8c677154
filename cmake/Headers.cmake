# The list of public functions, as tacho/functions.h, and the target for code that wants only the
# headers.

# Sets OUT to the functions that the public headers declare.
function(tacho_public_functions out)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(name "(tacho|uprofiler)_[a-z0-9_]+")
  foreach(header ${headers})
    file(READ ${header} text)
    string(REGEX MATCHALL "\n *TACHO_API[^;{#]*[ *\n]${name}\\(" declarations "${text}")
    list(TRANSFORM declarations REPLACE ".*[ *\n](${name})\\($" "\\1")
    list(APPEND functions ${declarations})
  endforeach()
  set(${out} ${functions} PARENT_SCOPE)
endfunction()

tacho_public_functions(public_functions)
list(LENGTH public_functions public_function_count)
string(REGEX REPLACE "([^;]+);?" " \\\\\n    X(\\1)" public_function_lines "${public_functions}")
configure_file(${CMAKE_CURRENT_LIST_DIR}/functions.h.in include/tacho/functions.h @ONLY)

set(public_includes ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)
target_include_directories(tacho_options INTERFACE ${PROJECT_BINARY_DIR}/include)

add_library(tacho_optional INTERFACE)
add_library(tacho::optional ALIAS tacho_optional)
set_target_properties(tacho_optional PROPERTIES EXPORT_NAME optional)
target_include_directories(tacho_optional INTERFACE "$<BUILD_INTERFACE:${public_includes}>")
# With no value, so that a source file may define it too.
target_compile_definitions(tacho_optional INTERFACE TACHO_OPTIONAL=)
