find_package(doctest REQUIRED)

add_library(tutti_test_main STATIC support/main.cpp)
target_link_libraries(tutti_test_main PUBLIC doctest::doctest)
target_compile_definitions(tutti_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TUTTI_BINARY_DIR="${PROJECT_BINARY_DIR}")

add_library(tutti_test_ranks STATIC support/threads.cpp support/calls.cpp)
target_compile_options(tutti_test_ranks PRIVATE -O0)
target_link_libraries(tutti_test_ranks PUBLIC tutti_test_main tutti_api tutti_workload)

add_library(tutti_test_processes STATIC support/processes.cpp)
target_compile_options(tutti_test_processes PRIVATE -O0)
target_link_libraries(tutti_test_processes PUBLIC tutti_test_ranks tutti_launch)

# The cases as `tutti compile` writes them. A test that uses the AOT engine depends on this target, and loads it.
file(GLOB cases CONFIGURE_DEPENDS cases/good/*.tutti cases/progress/*.tutti)
add_library(tutti_test_compiled MODULE)
tutti_add_schedules(tutti_test_compiled SOURCES ${cases} RANKS 1..17 64)
set_target_properties(tutti_test_compiled PROPERTIES CXX_VISIBILITY_PRESET default LINK_LIBRARIES ""
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
target_compile_options(tutti_test_compiled PRIVATE -O1)
target_include_directories(tutti_test_compiled PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)

# tutti_test_program(NAME LIBRARY...): the doctest program test_NAME, of the sources in the current folder.
# Test code is not optimized, because building it takes longer than running it.
function(tutti_test_program name)
  tutti_sources(sources .)
  add_executable(test_${name} ${sources})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(test_${name} PRIVATE -O0)
  target_link_libraries(test_${name} PRIVATE tutti_test_main ${ARGN})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
