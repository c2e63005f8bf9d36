tutti_test_program(import tutti_import)
add_test(NAME import COMMAND test_import)
add_test(NAME import_command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/import_command.sh $<TARGET_FILE:tutti_cli>)
set_tests_properties(import import_command PROPERTIES TIMEOUT 300)
