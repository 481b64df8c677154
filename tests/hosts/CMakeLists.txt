# Small programs for the tests in e2e/ to record. The file's name decides what is built:
#
#   NAME.c, NAME.cpp   a program linked with libtacho.so
#   plain_NAME.c       a program that knows nothing of Tacho
#   lib_NAME.c         lib_NAME.so, which needs libtacho.so only if it calls it

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  if(name MATCHES "^lib_")
    add_library(${name} MODULE ${source})
    set_target_properties(${name} PROPERTIES
      PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    target_link_libraries(${name} PRIVATE -Wl,--as-needed $<TARGET_LINKER_FILE:tacho>)
    add_dependencies(${name} tacho)
    set_target_properties(${name} PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:tacho>)
  else()
    add_executable(${name} ${source})
    if(NOT name MATCHES "^plain_")
      target_link_libraries(${name} PRIVATE tacho)
    endif()
  endif()
  target_link_libraries(${name} PRIVATE tacho_options Threads::Threads m)
  # Tests expect the same frames whatever the build type.
  target_compile_options(${name} PRIVATE -O2 -g)
endforeach()
