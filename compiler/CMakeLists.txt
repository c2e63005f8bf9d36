tutti_component(tutti_plan plan)
target_include_directories(tutti_plan PUBLIC include)

include(${PROJECT_SOURCE_DIR}/tools/cmake/ProtocolHash.cmake)
tutti_protocol_hash(protocol_hash ${PROJECT_SOURCE_DIR})
tutti_component(tutti_guard backends)
target_include_directories(tutti_guard PUBLIC include)
target_compile_definitions(tutti_guard PRIVATE TUTTI_PROTOCOL_HASH=${protocol_hash})

tutti_component(tutti_compiler . ir expand optimize verify lower backends/cpp backends/llvm backends/tasks)
target_link_libraries(tutti_compiler PUBLIC tutti_dsl tutti_plan tutti_guard)
# These only format text: they are slow to optimize and have no time to save.
set_source_files_properties(backends/cpp/cpp.cpp backends/cpp/unit.cpp backends/tasks/listing.cpp
  PROPERTIES COMPILE_OPTIONS -O0)

if(TUTTI_JIT)
  add_subdirectory(backends/llvm/plugin)
endif()

tutti_component(tutti_cost cost)
target_link_libraries(tutti_cost PUBLIC tutti_compiler)

# The built-in schedules.
file(GLOB_RECURSE schedule_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/schedules/*.tutti)
tutti_component(tutti_catalog catalog)
tutti_embed(tutti_catalog tutti::catalog::embedded_files ${PROJECT_SOURCE_DIR}/schedules ${schedule_files})
target_link_libraries(tutti_catalog PUBLIC tutti_dsl)

# Only the command links this, so that libtutti.so needs no XML library.
tutti_component(tutti_import import)
target_link_libraries(tutti_import PUBLIC tutti_compiler PRIVATE EXPAT::EXPAT)
