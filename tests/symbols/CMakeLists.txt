# The subjects are compiled by named compilers with exact flags, whatever builds Tacho itself. One
# whose tool is missing is left out, and the tests that need it are skipped.

find_package(Threads REQUIRED)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(subjects)

macro(add_subject name compiler source)
  find_program(SUBJECT_${compiler} NAMES ${compiler} ${compiler}-14)
  if(SUBJECT_${compiler})
    add_custom_command(OUTPUT ${name} DEPENDS ${here}/${source}
      COMMAND ${SUBJECT_${compiler}} -O2 -g -Wl,--build-id ${ARGN} ${here}/${source} -o ${name})
    list(APPEND subjects ${name})
  endif()
endmacro()

add_subject(c_gcc gcc subject.c -rdynamic)
add_subject(c_other_build gcc subject.c -O1)
add_subject(c_no_build_id gcc subject.c -Wl,--build-id=none)
add_subject(c_dwarf4_fixed gcc subject.c -gdwarf-4 -gz -fno-pie -no-pie -fcf-protection -Wl,-z,ibtplt)
add_subject(c_dropped_code gcc subject.c -DDROPPED_CODE -ffunction-sections -Wl,--gc-sections)
add_subject(c_clang clang subject.c -gdwarf-5)
add_subject(cxx_gcc g++ subject.cpp)
add_subject(cxx_gcc_lto g++ subject.cpp -flto)
add_subject(cxx_clang clang++ subject.cpp -gdwarf-5 -ffunction-sections)
add_subject(cxx_clang_dwarf4 clang++ subject.cpp -gdwarf-4)
add_subject(overloads_gcc g++ overloads.cpp)
add_subject(overloads_clang clang++ overloads.cpp)
add_custom_target(symbols_subjects DEPENDS ${subjects})

add_library(symbols_fixture STATIC fixture.c)
target_compile_definitions(symbols_fixture PRIVATE SUBJECTS="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(symbols_fixture PUBLIC tacho_command_parts PkgConfig::CMOCKA Threads::Threads)
add_dependencies(symbols_fixture symbols_subjects)

foreach(name agreement forms compression mini_debug_info plt names overloads files debug_files go)
  add_executable(symbols_${name} ${name}.c)
  target_link_libraries(symbols_${name} PRIVATE symbols_fixture)
  add_test(NAME symbols_${name} COMMAND symbols_${name})
  set_tests_properties(symbols_${name} PROPERTIES TIMEOUT 120)
endforeach()
set_tests_properties(symbols_forms PROPERTIES TIMEOUT 300)
target_compile_definitions(symbols_forms PRIVATE FORMS_SUBJECT="${here}/forms_subject.c")
target_compile_definitions(symbols_plt PRIVATE PLT_SUBJECT="${here}/plt_subject.c")
target_compile_definitions(symbols_go PRIVATE GO_SUBJECT="${here}/subject.go"
  GO_CACHE="${PROJECT_BINARY_DIR}/tests/unwind/go-cache")
target_compile_definitions(symbols_overloads PRIVATE RUST_SUBJECT="${here}/closures.rs")
