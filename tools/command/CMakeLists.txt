# The `tutti` command, after the libraries that it is made of. What gets -O0 is slow to optimize and has no time to save.
tutti_component(tutti_launch launch)
target_link_libraries(tutti_launch PUBLIC tutti_runtime)

# The scalar reference, which the tests check against too.
add_library(tutti_reference STATIC bench/reference.cpp)
target_link_libraries(tutti_reference PUBLIC tutti_base tutti_reduce tutti_compiler Boost::headers)

add_library(tutti_workload STATIC bench/workload.cpp)
target_link_libraries(tutti_workload PUBLIC tutti_reference tutti_api)

tutti_component(tutti_plot plot)
target_link_libraries(tutti_plot PUBLIC tutti_dsl)
target_compile_options(tutti_plot PRIVATE -O0)

tutti_sources(sources bench)
list(FILTER sources EXCLUDE REGEX "/(reference|workload)\\.cpp$")
add_library(tutti_bench STATIC ${sources})
target_link_libraries(tutti_bench PUBLIC tutti_workload tutti_launch tutti_plot nlohmann_json::nlohmann_json)
set_source_files_properties(bench/measure.cpp bench/race.cpp bench/records.cpp bench/results.cpp bench/table.cpp
  PROPERTIES COMPILE_OPTIONS -O0)

tutti_component(tutti_tune tune)
target_link_libraries(tutti_tune PUBLIC tutti_bench tutti_calls tutti_cost)
target_compile_options(tutti_tune PRIVATE -O0)

tutti_component(tutti_draw draw)
target_link_libraries(tutti_draw PUBLIC tutti_cost tutti_plot)
target_compile_options(tutti_draw PRIVATE -O0)

# Apart from the command, so that a test can link it.
add_library(tutti_cli_values STATIC cli/values.cpp)
target_link_libraries(tutti_cli_values PUBLIC tutti_base tutti_catalog tutti_compiler)

tutti_sources(sources cli)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(cli/info.cpp PROPERTIES
  COMPILE_DEFINITIONS "TUTTI_HAS_VERBS=$<BOOL:${TUTTI_VERBS}>;TUTTI_HAS_JIT=$<BOOL:${TUTTI_JIT}>")
set_property(SOURCE cli/info.cpp APPEND PROPERTY COMPILE_DEFINITIONS TUTTI_HAS_OFFLOAD=$<BOOL:${TUTTI_OFFLOAD}>)
list(FILTER sources EXCLUDE REGEX "/values\\.cpp$")
add_executable(tutti_cli ${sources})
add_executable(Tutti::cli ALIAS tutti_cli)
set_target_properties(tutti_cli PROPERTIES OUTPUT_NAME tutti)
target_compile_definitions(tutti_cli PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_link_libraries(tutti_cli PRIVATE tutti_cli_values tutti_tune CLI11::CLI11 nlohmann_json::nlohmann_json
  tutti_cost tutti_draw tutti_import)
