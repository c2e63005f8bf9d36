# The runtime.
add_subdirectory(reduce)
