tutti_test_program(dsl tutti_dsl)
add_test(NAME dsl COMMAND test_dsl)
