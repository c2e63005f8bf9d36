tutti_test_program(library tutti_calls tutti_cost)
add_test(NAME library COMMAND test_library)
set_tests_properties(library PROPERTIES TIMEOUT 900)

add_test(NAME library_rules
  COMMAND ${PROJECT_SOURCE_DIR}/tools/dev/compare-rules --tutti $<TARGET_FILE:tutti_cli> 2x2 2x8 4x4 16x1 8x4)
set_tests_properties(library_rules PROPERTIES TIMEOUT 300)
