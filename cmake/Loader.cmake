# The small objects that steer the dynamic loader. docs/architecture.md explains them.

function(tacho_loader_object target source file)
  add_library(${target} MODULE ${PROJECT_SOURCE_DIR}/src/lib/loader/${source})
  target_link_libraries(${target} PRIVATE tacho_options)
  target_compile_options(${target} PRIVATE -fno-sanitize=all -fno-lto -fno-stack-protector
    -fno-profile-arcs)
  # One segment fewer is one mmap fewer in every process.
  target_link_options(${target} PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,noseparate-code
    LINKER:-z,norelro)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file})
endfunction()

tacho_loader_object(tacho_early early.c libtacho-early)
target_link_options(tacho_early PRIVATE LINKER:-z,initfirst)
install(TARGETS tacho_early DESTINATION lib COMPONENT library)
# A filtee may be missing, so libtacho.so still works alone. $ORIGIN in its name would stop a setuid
# program.
if(NOT TACHO_SANITIZE) # Instrumented code cannot run before its sanitizer has started.
  target_link_options(tacho PRIVATE LINKER:--auxiliary=libtacho-early.so)
endif()
set_target_properties(tacho PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
add_dependencies(tacho tacho_early)

# In a file, because CMake does not quote a dollar sign in a link option.
set(shim_options ${PROJECT_BINARY_DIR}/shim-options)
file(CONFIGURE OUTPUT ${shim_options} CONTENT "--auxiliary=$ORIGIN/../libtacho-preload.so")

# One shim for each value that glibc gives $PLATFORM.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(own_platforms x86_64 haswell xeon_phi)
  set(narrow_platforms i686 i586)
else()
  set(own_platforms ${CMAKE_SYSTEM_PROCESSOR})
endif()
foreach(platform IN LISTS own_platforms narrow_platforms)
  set(shim tacho_shim_${platform})
  tacho_loader_object(${shim} shim.c ${platform})
  set_target_properties(${shim} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tacho)
  if(platform IN_LIST narrow_platforms)
    target_compile_options(${shim} PRIVATE -m32)
    target_link_options(${shim} PRIVATE -m32)
  else()
    target_link_options(${shim} PRIVATE LINKER:@${shim_options})
  endif()
  install(TARGETS ${shim} DESTINATION lib/tacho COMPONENT library)
  add_dependencies(tacho_preload ${shim})
endforeach()

add_custom_command(TARGET tacho_preload POST_BUILD VERBATIM
  COMMAND ${CMAKE_COMMAND} -DFILE=$<TARGET_FILE:tacho_preload>
    -P ${CMAKE_CURRENT_LIST_DIR}/RefuseOldGlibc.cmake)
