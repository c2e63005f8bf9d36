tutti_test_program(failures tutti_test_ranks)
add_test(NAME failures COMMAND test_failures)
set_tests_properties(failures PROPERTIES TIMEOUT 300)
