tutti_test_program(expand tutti_compiler Threads::Threads)
add_test(NAME expand COMMAND test_expand)
set_tests_properties(expand PROPERTIES TIMEOUT 600)
