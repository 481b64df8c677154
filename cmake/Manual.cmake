# Manual pages and shell completions, which a program writes from the commands' own tables.

tacho_sources(sources tool/manual)
add_executable(tacho_manual ${sources})
target_link_libraries(tacho_manual PRIVATE tacho_commands tacho_network_commands)
target_compile_definitions(tacho_manual PRIVATE TACHO_DATE_TEXT="${TACHO_RELEASE_DATE}")
set_target_properties(tacho_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB templates CONFIGURE_DEPENDS man/* completions/*)
set(share ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${share})
add_custom_command(OUTPUT ${share}/man/man1/tacho.1
  COMMAND tacho_manual ${PROJECT_SOURCE_DIR} ${share}
  DEPENDS tacho_manual ${templates}
  COMMENT "Writing manual pages and completions"
  VERBATIM)
add_custom_target(manual ALL DEPENDS ${share}/man/man1/tacho.1)
