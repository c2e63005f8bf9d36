# The runtime and its thread-based tests, once more under each sanitizer. The instrumented objects come first on
# the link line, so they replace the libraries' own; the compiler, which no link touches, is linked as it is.
option(TUTTI_SANITIZER_TESTS "Also build the runtime's tests with ASan, UBSan and TSan" ON)
if(TUTTI_FUZZ OR NOT TUTTI_SANITIZER_TESTS)
  message(STATUS "Tutti sanitizer tests: switched off")
  return()
endif()

set(root ${PROJECT_SOURCE_DIR})
get_target_property(data_path tutti_runtime SOURCES)
list(FILTER data_path EXCLUDE REGEX "/(bootstrap|control|topology)/")
list(APPEND data_path ${root}/compiler/plan/program.cpp)
# These do too little in a test to repay optimizing them. Threads share the statics of the last two, whose
# initialization TSan takes for a race unless it sees the guard.
set(folders api base bootstrap call control jit select topology)
list(TRANSFORM folders PREPEND ${root}/runtime/)
tutti_sources(the_rest ${folders})
list(APPEND the_rest ${root}/compiler/catalog/catalog.cpp ${root}/compiler/plan/signature.cpp)

# Each folder is compiled as one file, which takes a third of the time.
foreach(source IN LISTS data_path the_rest)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

tutti_sources(test_sources ${root}/tests/runtime ${root}/tests/failures ${root}/tests/api)
list(APPEND test_sources ${root}/tests/cluster/rendezvous.cpp)
if(TUTTI_VERBS)
  tutti_sources(verbs_sources ${root}/tests/verbs ${root}/tests/verbs/strict ${root}/tests/verbs/scenarios)
endif()

# The settings that the sources are built with in their own targets.
set(definitions TUTTI_HAS_JIT=$<BOOL:${TUTTI_JIT}> $<TARGET_PROPERTY:tutti_code,COMPILE_DEFINITIONS>
  $<TARGET_PROPERTY:tutti_runtime,COMPILE_DEFINITIONS>)

function(tutti_instrumented name optimization sanitizers)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(${name} PRIVATE ${definitions})
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:tutti_runtime,INCLUDE_DIRECTORIES>)
  # Warnings are the ordinary build's business; instrumented code draws false ones.
  target_compile_options(${name} PRIVATE ${optimization} PUBLIC -g1 -w -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name} PUBLIC -fsanitize=${sanitizers})
  target_link_libraries(${name} PRIVATE tutti_base tomlplusplus::tomlplusplus)
endfunction()

set(isolated ${root}/tests/cluster/isolated.sh)
set(run ${CMAKE_CURRENT_SOURCE_DIR}/run.sh)

function(tutti_sanitizer_test name sanitizers)
  tutti_instrumented(tutti_runtime_${name} -O1 ${sanitizers} ${data_path})
  tutti_instrumented(tutti_rest_${name} -O0 ${sanitizers} ${the_rest})

  add_executable(test_${name} ${test_sources} ${verbs_sources})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin
    EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(test_${name} PRIVATE -O0)
  target_precompile_headers(test_${name} PRIVATE <doctest/doctest.h> <random> ${root}/tests/support/calls.hpp)
  target_link_libraries(test_${name} PRIVATE tutti_runtime_${name} tutti_rest_${name} tutti_test_processes Boost::headers)
  target_compile_definitions(test_${name} PRIVATE ${definitions})
  add_dependencies(test_${name} tutti_test_compiled)

  add_test(NAME sanitize_${name} COMMAND ${run} $<TARGET_FILE:test_${name}> --test-suite-exclude=slow,rendezvous)
  add_test(NAME sanitize_${name}_bootstrap COMMAND ${isolated} ${run} $<TARGET_FILE:test_${name}> --test-suite=rendezvous)
  set_tests_properties(sanitize_${name} sanitize_${name}_bootstrap PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
endfunction()

tutti_sanitizer_test(address address,undefined)
tutti_sanitizer_test(thread thread)
target_sources(test_thread PRIVATE one_address.cpp)
target_link_options(test_thread PRIVATE LINKER:--wrap=mmap,--wrap=mremap,--wrap=munmap)

# The fault injector once more, for the paths that only a fault takes, and to look for memory that they leak.
add_executable(test_faults_address)
set_target_properties(test_faults_address PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
target_link_libraries(test_faults_address PRIVATE tutti_runtime_address tutti_rest_address tutti_test_faults)
add_test(NAME sanitize_faults COMMAND ${isolated} ${run} $<TARGET_FILE:test_faults_address> --test-suite=sample)
set_tests_properties(sanitize_faults PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
