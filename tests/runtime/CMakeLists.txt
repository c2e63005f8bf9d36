tutti_test_program(runtime tutti_test_ranks)
add_test(NAME runtime COMMAND test_runtime --test-suite-exclude=slow)
add_test(NAME runtime_slow COMMAND test_runtime --test-suite=slow)
set_tests_properties(runtime runtime_slow PROPERTIES TIMEOUT 900)
