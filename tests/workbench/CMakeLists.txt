tutti_test_program(workbench tutti_cost tutti_test_ranks nlohmann_json::nlohmann_json)
if(TUTTI_VERBS)
  target_link_libraries(test_workbench PRIVATE tutti_strict_device)
  target_compile_definitions(test_workbench PRIVATE TUTTI_HAS_VERBS)
endif()
add_test(NAME workbench COMMAND test_workbench)
add_test(NAME workbench_commands COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands.sh $<TARGET_FILE:tutti_cli>
  ${PROJECT_SOURCE_DIR})

set(pages tutorial language verifier schedules workbench bench import api selection settings aot offload)
list(TRANSFORM pages REPLACE .+ docs/\\0.md)
list(APPEND pages README.md)
add_test(NAME manual COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_examples.sh ${PROJECT_BINARY_DIR} ${pages}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(workbench workbench_commands manual PROPERTIES TIMEOUT 300)
