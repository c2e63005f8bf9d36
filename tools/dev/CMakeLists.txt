# Programs that docs/performance.md measures with.
add_executable(counted_call counted_call.cpp)
add_executable(jit_times jit_times.cpp)
target_link_libraries(jit_times PRIVATE tutti_calls)
set_target_properties(counted_call jit_times PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
tutti_add_schedules(counted_call SOURCES ../../schedules/allreduce/recursive_doubling.tutti RANKS 8)

add_executable(timed_trips timed_trips.cpp)
target_link_libraries(timed_trips PRIVATE Tutti::tutti fmt::fmt)
set_target_properties(timed_trips PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

# `tools/build settings_page` rewrites the table in docs/settings.md, and the test fails until that has been done.
set(settings_page python3 ${CMAKE_CURRENT_SOURCE_DIR}/settings_page.py $<TARGET_FILE:tutti_cli>)
add_custom_target(settings_page COMMAND ${settings_page} VERBATIM)
add_test(NAME manual_settings COMMAND ${settings_page} --check)
