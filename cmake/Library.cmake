# The libraries that run inside the user's process.

function(tacho_library_part name)
  tacho_sources(sources ${ARGN})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE tacho_options)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
endfunction()

tacho_library_part(tacho_format format)
tacho_library_part(tacho_unwind unwind)
tacho_library_part(tacho_recorder recorder sampler runtime)

add_library(tacho SHARED)
target_link_libraries(tacho PRIVATE tacho_format tacho_unwind tacho_recorder)
target_include_directories(tacho INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(tacho PRIVATE LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs)
set_target_properties(tacho PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

tacho_library_part(tacho_wrappers preload)
add_library(tacho_preload SHARED)
target_link_libraries(tacho_preload PRIVATE tacho_wrappers tacho)
target_link_options(tacho_preload PRIVATE LINKER:-z,now LINKER:--no-as-needed)
set_target_properties(tacho_preload PROPERTIES OUTPUT_NAME tacho-preload)
