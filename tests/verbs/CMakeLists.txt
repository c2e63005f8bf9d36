if(NOT TUTTI_VERBS)
  message(WARNING "The verbs tests are skipped, since Tutti is built without libibverbs")
  return()
endif()

tutti_sources(sources strict)
add_library(tutti_strict_device STATIC ${sources})
target_compile_options(tutti_strict_device PRIVATE -O1)
target_link_libraries(tutti_strict_device PUBLIC tutti_test_ranks Boost::headers)

tutti_test_program(verbs tutti_strict_device)
add_dependencies(test_verbs tutti_test_compiled)
add_test(NAME verbs COMMAND test_verbs)
set_tests_properties(verbs PROPERTIES TIMEOUT 600)
