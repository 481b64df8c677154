# The installed tree. Every path in it is relative, so it can be moved. Libraries go in lib/ on
# every distribution, because the command looks for the preload library there.

include(CMakePackageConfigHelpers)

install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include)
install(TARGETS tacho tacho_static tacho_optional EXPORT tacho
  DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS tacho_preload DESTINATION lib)
if(TACHO_COMMAND)
  install(TARGETS tacho_command DESTINATION bin)
endif()

configure_file(cmake/tacho.pc.in tacho.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tacho.pc DESTINATION lib/pkgconfig)

install(EXPORT tacho NAMESPACE tacho:: FILE tachoConfig.cmake DESTINATION lib/cmake/tacho)
write_basic_package_version_file(tachoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tachoConfigVersion.cmake DESTINATION lib/cmake/tacho)
