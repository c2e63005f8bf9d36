tutti_test_program(optimize tutti_compiler)
add_test(NAME optimize COMMAND test_optimize)
set_tests_properties(optimize PROPERTIES TIMEOUT 300)
