tutti_test_program(library tutti_catalog tutti_compiler)
add_test(NAME library COMMAND test_library)
