# The installed tree. Every path in it is relative, so it can be moved. Libraries go in lib/ on
# every distribution, because the command looks for the preload library there.
#
# The components are the packages of Deb.cmake.

include(CMakePackageConfigHelpers)

install(TARGETS tacho tacho_static tacho_optional EXPORT tacho
  LIBRARY DESTINATION lib COMPONENT library NAMELINK_COMPONENT development
  ARCHIVE DESTINATION lib COMPONENT development
  INCLUDES DESTINATION include)
install(TARGETS tacho_preload DESTINATION lib COMPONENT library)
install(FILES LICENSE DESTINATION share/doc/libtacho${PROJECT_VERSION_MAJOR} RENAME copyright
  COMPONENT library)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(FILES LICENSE DESTINATION share/doc/libtacho-dev RENAME copyright)
install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include)

configure_file(cmake/tacho.pc.in tacho.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tacho.pc DESTINATION lib/pkgconfig)

install(EXPORT tacho NAMESPACE tacho:: FILE tachoConfig.cmake DESTINATION lib/cmake/tacho)
write_basic_package_version_file(tachoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tachoConfigVersion.cmake DESTINATION lib/cmake/tacho)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME command)
if(TACHO_COMMAND)
  install(TARGETS tacho_command DESTINATION bin)
  install(TARGETS tacho_command_module DESTINATION lib/tacho)
  install(TARGETS tacho_network DESTINATION libexec/tacho)
  install(FILES systemd/tacho-agent@.service DESTINATION lib/systemd/system)
  install(FILES README.md LICENSE DESTINATION share/doc/tacho)
  install(FILES licenses/copyright licenses/LGPL-2.1 DESTINATION share/doc/tacho)
  install(FILES web/vendor/LICENSE DESTINATION share/doc/tacho RENAME LICENSE.uPlot)
  install(DIRECTORY docs examples DESTINATION share/doc/tacho PATTERN CMakeLists.txt EXCLUDE)
endif()
if(TARGET manual)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
endif()
