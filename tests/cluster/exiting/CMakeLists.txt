# It links the shared library alone. A test library's statics would call the allocator, which a signal may interrupt.
add_executable(exiting_rank exiting_rank.cpp)
set_target_properties(exiting_rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
target_compile_options(exiting_rank PRIVATE -O0)
target_link_libraries(exiting_rank PRIVATE Tutti::tutti Threads::Threads)
