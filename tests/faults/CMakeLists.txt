# A library, so that the sanitizers' tests can link the same objects.
add_library(tutti_test_faults OBJECT faults.cpp injector.cpp)
target_compile_options(tutti_test_faults PRIVATE -O0)
target_link_libraries(tutti_test_faults PUBLIC tutti_test_processes)

add_executable(test_faults)
set_target_properties(test_faults PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
target_link_libraries(test_faults PRIVATE tutti_test_faults)

add_test(NAME faults COMMAND ${PROJECT_SOURCE_DIR}/tests/cluster/isolated.sh $<TARGET_FILE:test_faults> --test-suite=sample)
set_tests_properties(faults PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
