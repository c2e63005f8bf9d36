tutti_test_program(reduce tutti_reduce tutti_reference)
add_test(NAME reduce COMMAND test_reduce)
set_tests_properties(reduce PROPERTIES TIMEOUT 600)
