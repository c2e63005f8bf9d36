if(NOT TUTTI_VERBS)
  message(WARNING "The verbs tests are skipped, since Tutti is built without libibverbs")
  return()
endif()

tutti_sources(sources strict)
add_library(tutti_strict_device STATIC ${sources})
target_compile_options(tutti_strict_device PRIVATE -O1)
target_link_libraries(tutti_strict_device PUBLIC tutti_test_ranks Boost::headers)

add_library(tutti_verbs_scenarios STATIC scenarios/scenarios.cpp)
target_compile_options(tutti_verbs_scenarios PRIVATE -O0)
target_link_libraries(tutti_verbs_scenarios PUBLIC tutti_test_ranks)

tutti_test_program(verbs tutti_strict_device tutti_verbs_scenarios)
add_dependencies(test_verbs tutti_test_compiled)
add_test(NAME verbs COMMAND test_verbs)
set_tests_properties(verbs PROPERTIES TIMEOUT 600)
