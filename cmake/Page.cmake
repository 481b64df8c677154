# Joins web/ into the one page of the HTML report, as two C strings with the data's place between.
#
# The scripts are modules so that they can be checked. Here they become one by losing their imports
# and exports, so no two may have a top-level name in common, and main.js comes last.

set(web ${PROJECT_SOURCE_DIR}/web)
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS ${web}/src/*.js)
list(REMOVE_ITEM scripts ${web}/src/main.js)
list(APPEND scripts ${web}/src/main.js)
file(GLOB styles CONFIGURE_DEPENDS ${web}/src/*/*.css)
list(PREPEND styles ${web}/vendor/uPlot.min.css ${web}/src/page.css)
set(library ${web}/vendor/uPlot.iife.min.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  ${scripts} ${styles} ${library} ${web}/src/page.html)

function(tacho_read_all out)
  set(all "")
  foreach(path ${ARGN})
    file(READ ${path} text)
    string(APPEND all "${text}\n")
  endforeach()
  set(${out} "${all}" PARENT_SCOPE)
endfunction()

function(tacho_page_source path)
  tacho_read_all(style ${styles})
  tacho_read_all(own ${scripts})
  string(REGEX REPLACE "\nimport [^;]*;" "" own "${own}")
  string(REPLACE "\nexport " "\n" own "${own}")
  tacho_read_all(licence ${web}/vendor/LICENSE)
  tacho_read_all(script ${library})
  set(script "/* uPlot: ${licence}*/\n${script}${own}")
  file(READ ${web}/src/page.html page)
  string(REPLACE "/* STYLE */" "${style}" page "${page}")
  string(REPLACE "/* SCRIPT */" "${script}" page "${page}")

  string(FIND "${page}" "\"DATA\"" start)
  math(EXPR end "${start} + 6")
  string(SUBSTRING "${page}" 0 ${start} BEFORE)
  string(SUBSTRING "${page}" ${end} -1 AFTER)
  set(source "")
  foreach(part BEFORE AFTER)
    string(HEX "${${part}}" bytes)
    string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
    string(APPEND source "const char PAGE_${part}_DATA[] = \"${bytes}\";\n")
  endforeach()
  file(CONFIGURE OUTPUT ${path} CONTENT "${source}" @ONLY)
endfunction()

set(page_source ${PROJECT_BINARY_DIR}/page.c)
tacho_page_source(${page_source})
