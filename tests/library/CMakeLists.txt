tutti_test_program(library tutti_calls tutti_cost)
add_test(NAME library COMMAND test_library)
set_tests_properties(library PROPERTIES TIMEOUT 900)
