tutti_test_program(library tutti_calls)
add_test(NAME library COMMAND test_library)
set_tests_properties(library PROPERTIES TIMEOUT 900)
