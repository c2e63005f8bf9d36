tutti_test_program(aot tutti_test_ranks)
add_dependencies(test_aot tutti_test_compiled)
add_test(NAME aot COMMAND test_aot)

find_program(TUTTI_GCC g++ REQUIRED)
find_program(TUTTI_ANY_CLANG NAMES clang++-19 clang++ REQUIRED)
add_test(NAME compile_command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile_command.sh $<TARGET_FILE:tutti_cli>
  ${PROJECT_SOURCE_DIR} ${TUTTI_GCC} ${TUTTI_ANY_CLANG})
set_tests_properties(aot compile_command PROPERTIES TIMEOUT 300)
