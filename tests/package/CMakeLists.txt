if(TUTTI_INSTALL)
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(package PROPERTIES TIMEOUT 300)
endif()

# The outside project's program is also compiled here, which gives the linters its command and its header.
add_library(tutti_test_outside OBJECT outside/app.cpp)
tutti_add_schedules(tutti_test_outside NAME app_schedules SOURCES outside/schedules/my.tutti bcast/knomial RANKS 2)
target_compile_options(tutti_test_outside PRIVATE -O0)
