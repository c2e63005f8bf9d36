# Release 0.1's programs on today's library. frozen/ holds that release's headers, and what its command wrote for
#   tutti compile pairs.tutti bcast/knomial --ranks 1..4 -o schedules.cpp
# Each program is built with those headers, as a binary of that time was, and again with today's.
foreach(headers then now)
  set(generated release_0_1_${headers})
  add_library(${generated} OBJECT frozen/schedules.cpp)
  target_include_directories(${generated} SYSTEM PUBLIC frozen)
  if(headers STREQUAL then)
    target_include_directories(${generated} SYSTEM PUBLIC frozen/include)
  else()
    target_include_directories(${generated} PUBLIC ${PROJECT_SOURCE_DIR}/runtime/include)
  endif()
  target_compile_options(${generated} PUBLIC -O0)
  # Only the file, since the target would bring today's headers along.
  target_link_libraries(${generated} PUBLIC $<TARGET_FILE:tutti>)

  foreach(source from_c.c from_cpp.cpp)
    cmake_path(GET source STEM language)
    set(program ${generated}_${language})
    add_executable(${program} ${source})
    add_dependencies(${program} tutti)
    target_link_libraries(${program} PRIVATE ${generated})
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin
      BUILD_RPATH $<TARGET_FILE_DIR:tutti>)
    list(APPEND programs $<TARGET_FILE:${program}>)
  endforeach()
endforeach()

add_test(NAME release_0_1 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:tutti_cli> ${programs})
set_tests_properties(release_0_1 PROPERTIES TIMEOUT 300 ENVIRONMENT TUTTI_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
