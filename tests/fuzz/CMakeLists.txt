# libFuzzer targets, one for each source file here. They need `tools/install-dependencies extra`.
#   CXX=clang++ CC=clang cmake -G Ninja -B build-fuzz -DTUTTI_FUZZ=ON && ninja -C build-fuzz fuzz_language fuzz_wire
#   mkdir corpus && build-fuzz/bin/fuzz_language -max_total_time=600 -max_len=2048 corpus tests/cases
#   build-fuzz/bin/fuzz_wire -max_total_time=600
if(NOT TUTTI_FUZZ)
  return()
endif()

# tutti_fuzz_target(NAME PATTERN...): instrumented code is slow to build, so each takes only the sources it needs.
function(tutti_fuzz_target name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_executable(fuzz_${name} ${name}.cpp ${sources})
  target_include_directories(fuzz_${name} PRIVATE $<TARGET_PROPERTY:tutti_base,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_options(fuzz_${name} PRIVATE -O1)
  target_link_libraries(fuzz_${name} PRIVATE fmt::fmt Boost::headers Threads::Threads)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

tutti_fuzz_target(language dsl/*.cpp compiler/expand/*.cpp compiler/ir/*.cpp)
tutti_fuzz_target(wire runtime/control/*.cpp runtime/bootstrap/hub.cpp runtime/base/*.cpp compiler/plan/plan.cpp
  compiler/plan/signature.cpp runtime/transport/shm/arena.cpp runtime/transport/shm/heap.cpp
  runtime/transport/shm/neighbors.cpp runtime/transport/shm/rings.cpp runtime/transport/shm/slot_pool.cpp)
set_target_properties(fuzz_wire PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
get_target_property(sources fuzz_wire SOURCES)
foreach(folder base control shm)
  set(in_folder ${sources})
  list(FILTER in_folder INCLUDE REGEX /${folder}/[^/]*$)
  set_source_files_properties(${in_folder} PROPERTIES UNITY_GROUP ${folder})
endforeach()
