# The built-in schedules, selection and the public library.
file(GLOB_RECURSE schedule_files CONFIGURE_DEPENDS *.tutti)
add_library(tutti_catalog STATIC catalog.cpp)
tutti_embed(tutti_catalog tutti::catalog::embedded_files ${CMAKE_CURRENT_SOURCE_DIR} ${schedule_files})
target_link_libraries(tutti_catalog PUBLIC tutti_dsl)

add_library(tutti_aot STATIC aot.cpp)
target_include_directories(tutti_aot PUBLIC include)
target_link_libraries(tutti_aot PUBLIC tutti_compiler)

tutti_component(tutti_schedules select call)
tutti_embed(tutti_schedules tutti::schedules::embedded_rules ${CMAKE_CURRENT_SOURCE_DIR}
  ${CMAKE_CURRENT_SOURCE_DIR}/rules.toml)
target_link_libraries(tutti_schedules PUBLIC tutti_aot tutti_catalog tutti_runtime
  PRIVATE tomlplusplus::tomlplusplus)

# The definitions of the public API. The command links them as tutti_api, and applications as Tutti::tutti.
tutti_sources(sources api)
add_library(tutti_api_objects OBJECT ${sources})
target_compile_definitions(tutti_api_objects PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_link_libraries(tutti_api_objects PUBLIC tutti_schedules)

add_library(tutti_api STATIC)
target_link_libraries(tutti_api PUBLIC tutti_api_objects)

add_library(tutti SHARED)
add_library(Tutti::tutti ALIAS tutti)
target_link_libraries(tutti PRIVATE tutti_api_objects)
target_include_directories(tutti INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
target_compile_features(tutti INTERFACE cxx_std_20)
# It is never unloaded, since compiled code and the JIT's thread may outlive every communicator.
target_link_options(tutti PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
  LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
set_target_properties(tutti PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
