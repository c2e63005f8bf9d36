# The runtime and its thread-based tests, once more under each sanitizer. The instrumented objects come first on
# the link line, so they replace the libraries' own; the compiler, which no link touches, is linked as it is.
option(TUTTI_SANITIZER_TESTS "Also build the runtime's tests with ASan, UBSan and TSan" ON)
if(TUTTI_FUZZ OR NOT TUTTI_SANITIZER_TESTS)
  message(STATUS "Tutti sanitizer tests: switched off")
  return()
endif()

set(root ${PROJECT_SOURCE_DIR})
get_target_property(runtime_sources tutti_runtime SOURCES)
get_target_property(base_sources tutti_base SOURCES)
list(FILTER runtime_sources EXCLUDE REGEX "/bootstrap/")
list(FILTER base_sources INCLUDE REGEX "/(doorbell|stable_memory)\\.cpp$")
list(APPEND runtime_sources ${base_sources} ${root}/compiler/plan/program.cpp)
# Each folder is compiled as one file, which takes a third of the time.
foreach(source IN LISTS runtime_sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

tutti_sources(test_sources ${root}/tests/runtime ${root}/tests/failures)
if(TUTTI_VERBS)
  tutti_sources(verbs_sources ${root}/tests/verbs ${root}/tests/verbs/strict ${root}/tests/verbs/scenarios)
endif()

function(tutti_sanitizer_test name sanitizers)
  set(runtime tutti_runtime_${name})
  add_library(${runtime} OBJECT ${runtime_sources})
  set_target_properties(${runtime} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(${runtime} PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
  # Warnings are the ordinary build's business; instrumented code draws false ones.
  target_compile_options(${runtime} PRIVATE -O1 PUBLIC -g1 -w -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_libraries(${runtime} PRIVATE tutti_base)

  add_executable(test_${name} $<TARGET_OBJECTS:${runtime}> ${test_sources} ${verbs_sources})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin
    EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(test_${name} PRIVATE -O0 $<TARGET_PROPERTY:${runtime},INTERFACE_COMPILE_OPTIONS>)
  target_precompile_headers(test_${name} PRIVATE <doctest/doctest.h> <random> ${root}/tests/support/calls.hpp)
  target_link_options(test_${name} PRIVATE -fsanitize=${sanitizers})
  target_link_libraries(test_${name} PRIVATE tutti_test_ranks Boost::headers)
  target_compile_definitions(test_${name} PRIVATE $<TARGET_PROPERTY:tutti_code,COMPILE_DEFINITIONS>)
  add_dependencies(test_${name} tutti_test_compiled)

  add_test(NAME sanitize_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:test_${name}>)
  set_tests_properties(sanitize_${name} PROPERTIES TIMEOUT 900)
endfunction()

tutti_sanitizer_test(address address,undefined)
tutti_sanitizer_test(thread thread)
# Threads share these files' statics, whose initialization TSan takes for a race unless it sees the guard.
set(with_statics compiler/catalog/catalog compiler/plan/signature runtime/api/communicator runtime/call/background
  runtime/jit/jit runtime/select/algorithm runtime/select/knowledge runtime/select/rules)
list(TRANSFORM with_statics REPLACE .+ ${root}/\\0.cpp)
target_sources(test_thread PRIVATE ${with_statics})
target_compile_definitions(test_thread PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
