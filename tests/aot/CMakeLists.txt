tutti_test_program(aot tutti_test_ranks)
add_dependencies(test_aot tutti_test_compiled)
add_test(NAME aot COMMAND test_aot)

add_test(NAME aot_guard COMMAND ${CMAKE_COMMAND} -DTREE=${PROJECT_SOURCE_DIR} -DCOPY=${CMAKE_CURRENT_BINARY_DIR}/guard
  -P ${CMAKE_CURRENT_SOURCE_DIR}/guard.cmake)

find_program(TUTTI_GCC g++ REQUIRED)
find_program(TUTTI_ANY_CLANG NAMES clang++-19 clang++ REQUIRED)
add_test(NAME compile_command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile_command.sh $<TARGET_FILE:tutti_cli>
  ${PROJECT_SOURCE_DIR} ${TUTTI_GCC} ${TUTTI_ANY_CLANG})

add_executable(test_aot_handles handles/handles.cpp handles/from_c.c)
tutti_add_schedules(test_aot_handles NAME handles SOURCES handles/roles.tutti allgather/ring RANKS 1..3 SET hub=1%size)
set_target_properties(test_aot_handles PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
target_compile_options(test_aot_handles PRIVATE -O0)
target_link_libraries(test_aot_handles PRIVATE tutti_test_main)
add_test(NAME aot_handles COMMAND tutti_cli run -n 3 -- $<TARGET_FILE:test_aot_handles>)

foreach(ranks 1 5)
  add_test(NAME conjugate_gradient_${ranks} COMMAND tutti_cli run -n ${ranks} -- $<TARGET_FILE:conjugate_gradient> 48)
  set_tests_properties(conjugate_gradient_${ranks} PROPERTIES TIMEOUT 300
    PASS_REGULAR_EXPRESSION "solved: .* on ${ranks} ranks, with allreduce/dot_products \\(aot\\)")
endforeach()
set_tests_properties(aot aot_guard aot_handles compile_command PROPERTIES TIMEOUT 300)
set_tests_properties(aot_handles conjugate_gradient_1 conjugate_gradient_5 PROPERTIES
  ENVIRONMENT TUTTI_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
