# Sets the alignment of FILE's first loadable segment to 8, which no linker option does.
#
# The loader of a glibc before 2.35 refuses a segment that is aligned to less than a page, and passes
# over a filtee that it refuses in silence. If it took the library, it would stop the program later,
# for the symbol versions that it lacks. Newer loaders use the largest alignment of any segment.

# In a 64-bit little-endian file, program headers of 56 bytes start at byte 64.
foreach(header RANGE 64 512 56)
  file(READ ${FILE} type OFFSET ${header} LIMIT 4 HEX)
  if(type STREQUAL "01000000")
    math(EXPR alignment "${header} + 48")
    execute_process(COMMAND printf "\\010\\0\\0\\0"
      COMMAND dd of=${FILE} bs=1 seek=${alignment} conv=notrunc status=none
      COMMAND_ERROR_IS_FATAL ANY)
    return()
  endif()
endforeach()
message(FATAL_ERROR "${FILE} has no loadable segment")
