tutti_test_program(topology tutti_test_ranks)
add_test(NAME topology COMMAND test_topology)
set_tests_properties(topology PROPERTIES TIMEOUT 300)
