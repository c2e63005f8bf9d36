tutti_sources(sources cli)
add_executable(tutti_cli ${sources})
set_target_properties(tutti_cli PROPERTIES OUTPUT_NAME tutti)
target_compile_definitions(tutti_cli PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_link_libraries(tutti_cli PRIVATE tutti_compiler CLI11::CLI11 nlohmann_json::nlohmann_json)

add_library(tutti_reference STATIC bench/reference.cpp)
target_link_libraries(tutti_reference PUBLIC tutti_reduce)
