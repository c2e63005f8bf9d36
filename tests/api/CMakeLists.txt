tutti_test_program(api tutti_api tutti_test_ranks)
target_compile_definitions(test_api PRIVATE TUTTI_HAS_JIT=$<BOOL:${TUTTI_JIT}>)
add_test(NAME api COMMAND test_api)

# Programs that link the shared library, as applications do.
add_executable(api_c_calls programs/c_calls.c)
add_executable(api_sudden_exit programs/sudden_exit.cpp)
add_executable(api_lifetimes programs/lifetimes.cpp)
set_target_properties(api_c_calls PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
foreach(program api_c_calls api_lifetimes api_sudden_exit)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  target_link_libraries(${program} PRIVATE Tutti::tutti Threads::Threads)
endforeach()
add_test(NAME api_programs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/programs.sh ${PROJECT_BINARY_DIR} $<BOOL:${TUTTI_JIT}>)

set_tests_properties(api api_programs PROPERTIES TIMEOUT 600)
