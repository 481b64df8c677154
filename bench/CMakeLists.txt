# Each NAME.c is a program, bench_NAME, that prints its ratios and fails if it misses a target.

find_package(Threads REQUIRED)
add_library(bench_measure STATIC measure.c)
target_link_libraries(bench_measure PUBLIC tacho_options Threads::Threads)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/measure\\.c$")
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE bench_measure tacho)
endforeach()

# Not linked with Tacho, so that it can run without it.
add_executable(bench_forks plain/forks.c)
target_link_libraries(bench_forks PRIVATE tacho_options)

# The unwinder is not exported, so its benchmark links it directly.
tacho_require_modules(LIBUNWIND test libunwind)
target_link_libraries(bench_unwind PRIVATE tacho_unwind tacho_common PkgConfig::LIBUNWIND)
target_compile_options(bench_unwind PRIVATE -O2 -fomit-frame-pointer)

# A loop of one nanosecond takes twice that if it happens to straddle two cache lines.
target_compile_options(bench_markers PRIVATE -falign-loops=64)

add_library(bench_floor_calls SHARED floor/calls.c)
target_link_libraries(bench_floor_calls PRIVATE tacho_options)
target_link_libraries(bench_floor PRIVATE bench_floor_calls)

find_package(PkgConfig)
pkg_check_modules(LTTNG QUIET IMPORTED_TARGET lttng-ust)
if(LTTNG_FOUND)
  add_executable(bench_lttng peers/lttng.c)
  target_include_directories(bench_lttng PRIVATE .)
  target_link_libraries(bench_lttng PRIVATE bench_measure PkgConfig::LTTNG)
endif()
