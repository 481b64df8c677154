# Finds system libraries. A missing one is reported with the command that installs it.

# Stops, and names the packages of GROUP in scripts/packages.txt.
function(tacho_fail_missing what group)
  file(STRINGS ${PROJECT_SOURCE_DIR}/scripts/packages.txt lines REGEX "^${group} ")
  list(TRANSFORM lines REPLACE "^${group} +" "")
  list(JOIN lines " " packages)
  message(FATAL_ERROR "Cannot find ${what}. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install ${packages}\n"
    "The library alone needs none of these: pass -DTACHO_COMMAND=OFF -DTACHO_TESTS=OFF.")
endfunction()

# Defines the target PkgConfig::NAME from the pkg-config modules that follow GROUP.
function(tacho_require_modules name group)
  find_package(PkgConfig)
  if(NOT PKG_CONFIG_FOUND)
    tacho_fail_missing(pkg-config build)
  endif()
  pkg_check_modules(${name} IMPORTED_TARGET ${ARGN})
  if(NOT ${name}_FOUND)
    list(JOIN ARGN ", " modules)
    tacho_fail_missing("one or more of ${modules}" ${group})
  endif()
endfunction()
