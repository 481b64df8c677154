# Shows the links of a recording to e2e/test_links.py.

add_executable(links_print print.c)
target_link_libraries(links_print PRIVATE tacho_command_parts)
