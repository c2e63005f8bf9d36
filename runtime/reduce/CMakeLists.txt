add_library(tutti_reduce STATIC reduction.cpp)
target_link_libraries(tutti_reduce PUBLIC tutti_plan)

# tutti_kernels(NAME FLAG...): a copy of the kernels, built with those flags, behind find_NAME_kernel and
# find_NAME_divider.
function(tutti_kernels name)
  add_library(tutti_kernels_${name} OBJECT kernels.cpp)
  target_include_directories(tutti_kernels_${name} PRIVATE $<TARGET_PROPERTY:tutti_reduce,INCLUDE_DIRECTORIES>)
  target_compile_definitions(tutti_kernels_${name} PRIVATE TUTTI_FIND_KERNEL=find_${name}_kernel
    TUTTI_FIND_DIVIDER=find_${name}_divider)
  # A loop that straddles a cache line can run at half speed.
  target_compile_options(tutti_kernels_${name} PRIVATE -falign-loops=64 ${ARGN})
  target_sources(tutti_reduce PRIVATE $<TARGET_OBJECTS:tutti_kernels_${name}>)
endfunction()

tutti_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  tutti_kernels(avx2 -mavx2 -mf16c)
  target_compile_definitions(tutti_reduce PRIVATE TUTTI_AVX2_KERNELS)
endif()
