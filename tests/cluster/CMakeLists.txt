tutti_test_program(cluster tutti_test_processes)
target_compile_definitions(test_cluster PRIVATE TUTTI_HAS_JIT=$<BOOL:${TUTTI_JIT}>)
add_subdirectory(rank)
add_subdirectory(exiting)
add_dependencies(test_cluster exiting_rank)

set(isolated ${CMAKE_CURRENT_SOURCE_DIR}/isolated.sh)
add_test(NAME cluster_local COMMAND test_cluster --test-suite=local)
add_test(NAME cluster_hosts COMMAND ${isolated} $<TARGET_FILE:test_cluster> --test-suite=hosts)
add_test(NAME cluster_rendezvous COMMAND ${isolated} $<TARGET_FILE:test_cluster> --test-suite=rendezvous)
add_test(NAME cluster_interruptions COMMAND test_cluster --test-suite=interruptions)
add_test(NAME cluster_passing_faults COMMAND ${isolated} $<TARGET_FILE:test_cluster> --test-suite=passing_faults)
add_test(NAME cluster_commands
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands.sh $<TARGET_FILE:tutti_cli> $<TARGET_FILE:test_rank>)
add_test(NAME cluster_pmix
  COMMAND ${isolated} ${CMAKE_CURRENT_SOURCE_DIR}/pmix.sh $<TARGET_FILE:test_rank> ${TUTTI_PMIX})
set_tests_properties(cluster_local cluster_hosts cluster_rendezvous cluster_interruptions cluster_passing_faults
  cluster_commands cluster_pmix PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
