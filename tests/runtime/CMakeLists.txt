tutti_test_program(runtime tutti_test_ranks)
add_test(NAME runtime COMMAND test_runtime)
