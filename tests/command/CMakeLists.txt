tutti_test_program(command tutti_cli_values)
add_test(NAME command_values COMMAND test_command)
add_test(NAME command_usage COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/usage.sh $<TARGET_FILE:tutti_cli>)
