# A script that writes the C file OUTPUT from the files TEXTS and what the program MORE prints.

set(all "")
foreach(path ${TEXTS})
  file(READ ${path} text)
  string(APPEND all "${text}\n")
endforeach()
if(MORE)
  execute_process(COMMAND ${MORE} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(APPEND all "${text}")
endif()
string(HEX "${all}" bytes)
string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
file(WRITE ${OUTPUT} "const char LICENSE_NOTICES[] = \"${bytes}\";\n")
