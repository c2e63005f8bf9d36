if(NOT TUTTI_VERBS OR NOT TUTTI_JIT)
  message(WARNING "The Soft-RoCE tests are skipped, since they need libibverbs and the JIT")
  return()
endif()

tutti_test_program(soft_roce tutti_strict_device tutti_verbs_scenarios)
add_dependencies(test_soft_roce tutti_test_compiled)
add_test(NAME soft_roce COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/boot.sh ${PROJECT_BINARY_DIR})
# It is the longest test, so it starts first.
set_tests_properties(soft_roce PROPERTIES TIMEOUT 1000 COST 1000)
