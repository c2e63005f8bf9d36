# Programs that use only the public API. They are built into build/examples.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(allreduce allreduce.cpp)
target_link_libraries(allreduce PRIVATE Tutti::tutti)

add_executable(allreduce_c allreduce.c)
set_target_properties(allreduce_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(allreduce_c PRIVATE Tutti::tutti)

add_executable(jit jit.cpp)
target_link_libraries(jit PRIVATE Tutti::tutti)

# The program takes the usual name of its build folder.
add_subdirectory(conjugate_gradient conjugate_gradient.build)
