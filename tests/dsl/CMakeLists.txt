tutti_test_program(dsl tutti_dsl)
add_test(NAME dsl COMMAND test_dsl)
set_tests_properties(dsl PROPERTIES TIMEOUT 300)
