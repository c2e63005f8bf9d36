tutti_test_program(lower tutti_test_ranks)
add_test(NAME lower COMMAND test_lower)
set_tests_properties(lower PROPERTIES TIMEOUT 300)
