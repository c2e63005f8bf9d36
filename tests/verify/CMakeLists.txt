tutti_test_program(verify tutti_compiler Threads::Threads)
add_test(NAME verify COMMAND test_verify)
add_test(NAME check_command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_command.sh $<TARGET_FILE:tutti_cli>
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/cases)
set_tests_properties(verify check_command PROPERTIES TIMEOUT 600)
