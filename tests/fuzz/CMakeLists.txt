# libFuzzer targets, one for each source file here. They need `tools/install-dependencies extra`.
# Configure with CXX=clang++ and -DTUTTI_FUZZ=ON, then:
#   mkdir corpus && build/bin/fuzz_language -max_total_time=600 -max_len=2048 corpus tests/cases
if(NOT TUTTI_FUZZ)
  return()
endif()

function(tutti_fuzz_target name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

tutti_fuzz_target(language tutti_compiler)
tutti_fuzz_target(wire tutti_runtime)
