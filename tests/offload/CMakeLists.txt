tutti_test_program(offload tutti_test_processes)

# The task lists and their proof need no libfabric.
add_test(NAME offload_proof COMMAND test_offload --test-suite=proof)
set_tests_properties(offload_proof PROPERTIES TIMEOUT 300)
if(NOT TUTTI_OFFLOAD)
  message(WARNING "The offload engine's tests are skipped, since Tutti is built without libfabric")
  return()
endif()

add_library(narrow_provider MODULE narrow/provider.cpp)
set_target_properties(narrow_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin
  CXX_VISIBILITY_PRESET default)
target_compile_options(narrow_provider PRIVATE -O0)
target_include_directories(narrow_provider SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
# What it does not define itself is found in the real library.
target_link_options(narrow_provider PRIVATE LINKER:--no-as-needed)
target_link_libraries(narrow_provider PRIVATE ${libfabric_LINK_LIBRARIES} ${CMAKE_DL_LIBS})
add_dependencies(test_offload narrow_provider)

foreach(suite results limits)
  add_test(NAME offload_${suite} COMMAND test_offload --test-suite=${suite})
endforeach()
add_test(NAME offload_hosts
  COMMAND ${PROJECT_SOURCE_DIR}/tests/cluster/isolated.sh $<TARGET_FILE:test_offload> --test-suite=hosts)
add_test(NAME offload_commands COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands.sh $<TARGET_FILE:tutti_cli>)
# By default the thread of `sockets` spins for 10 ms after each event, which starves ranks that share its CPU.
set_tests_properties(offload_results offload_limits offload_hosts offload_commands PROPERTIES TIMEOUT 600
  SKIP_RETURN_CODE 77 ENVIRONMENT FI_SOCKETS_PE_WAITTIME=0)
# It also spins while it awaits an acknowledgement, so beside another test each trip would cost a time slice.
set_tests_properties(offload_results PROPERTIES RUN_SERIAL ON)
