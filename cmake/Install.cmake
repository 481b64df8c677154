# The installed tree. Every path in it is relative, so it can be moved.

set_target_properties(tacho_preload PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS tacho tacho_preload DESTINATION lib)
if(TACHO_COMMAND)
  install(TARGETS tacho_command DESTINATION bin)
endif()
