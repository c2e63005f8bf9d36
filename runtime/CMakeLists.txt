tutti_component(tutti_base base)
target_include_directories(tutti_base PUBLIC include)
target_link_libraries(tutti_base PUBLIC tutti_plan Threads::Threads)

add_subdirectory(reduce)

set(folders bootstrap control engine group topology transport transport/shm transport/tcp)
if(TUTTI_VERBS)
  list(APPEND folders transport/verbs)
else()
  list(APPEND folders transport/verbs/absent)
endif()
tutti_component(tutti_runtime ${folders})
target_compile_definitions(tutti_runtime PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_link_libraries(tutti_runtime PUBLIC tutti_base tutti_reduce PRIVATE Boost::headers nlohmann_json::nlohmann_json)
if(TUTTI_VERBS)
  target_link_libraries(tutti_runtime PUBLIC ${TUTTI_IBVERBS_LIBRARY})
endif()
target_link_libraries(tutti_runtime PUBLIC ${TUTTI_NETTLE_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(tutti_runtime SYSTEM PRIVATE ${TUTTI_HWLOC_INCLUDE_DIR})
if(TUTTI_PMIX)
  target_include_directories(tutti_runtime SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
  target_compile_definitions(tutti_runtime PRIVATE TUTTI_PMIX_LIBRARY="${pmix_LIBDIR}/libpmix.so.2")
endif()

if(TUTTI_OFFLOAD)
  tutti_component(tutti_offload offload offload/libfabric)
  target_include_directories(tutti_offload SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
else()
  tutti_component(tutti_offload offload offload/absent)
endif()
target_link_libraries(tutti_offload PUBLIC tutti_runtime tutti_compiler)

# Where programs get their compiled code.
tutti_component(tutti_code aot jit)
target_compile_definitions(tutti_code PRIVATE TUTTI_LIBRARY_FOLDER="${CMAKE_INSTALL_LIBDIR}"
  TUTTI_JIT_FILE="libtutti_jit-${PROJECT_VERSION}.so")
target_link_libraries(tutti_code PUBLIC tutti_base tutti_compiler ${CMAKE_DL_LIBS})
if(TUTTI_JIT)
  add_dependencies(tutti_code tutti_jit)
endif()

# Selection relies on the built-in schedules' properties, which the build proves.
add_executable(tutti_prove_built_ins select/generator/prove_built_ins.cpp)
set_target_properties(tutti_prove_built_ins PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tutti_prove_built_ins PRIVATE tutti_compiler tutti_catalog)
add_custom_command(OUTPUT proved_built_ins.cpp COMMAND tutti_prove_built_ins proved_built_ins.cpp
  DEPENDS tutti_prove_built_ins COMMENT "Proving the built-in schedules" VERBATIM)

# From a call's arguments to the program that serves it.
tutti_component(tutti_calls select call)
target_sources(tutti_calls PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/proved_built_ins.cpp)
tutti_embed(tutti_calls tutti::api::embedded_rules ${PROJECT_SOURCE_DIR}/schedules
  ${PROJECT_SOURCE_DIR}/schedules/rules.toml ${PROJECT_SOURCE_DIR}/schedules/host_rules.toml)
target_link_libraries(tutti_calls PUBLIC tutti_code tutti_catalog tutti_offload PRIVATE tomlplusplus::tomlplusplus)

# The definitions of the public API. The command links them as tutti_api, and applications as Tutti::tutti.
tutti_sources(sources api)
add_library(tutti_api_objects OBJECT ${sources})
target_compile_definitions(tutti_api_objects PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_link_libraries(tutti_api_objects PUBLIC tutti_calls)

add_library(tutti_api STATIC)
target_link_libraries(tutti_api PUBLIC tutti_api_objects)

add_library(tutti SHARED)
add_library(Tutti::tutti ALIAS tutti)
target_link_libraries(tutti PRIVATE tutti_api_objects)
target_include_directories(tutti INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(tutti INTERFACE cxx_std_20)
# It is never unloaded, since compiled code and the JIT's thread may outlive every communicator. Its symbols are
# bound when it is loaded, and not one by one in the first call.
target_link_options(tutti PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
  LINKER:-z,nodelete LINKER:-z,now LINKER:-Bsymbolic-functions)
# SOVERSION names the oldest release whose programs still run on this library.
set_target_properties(tutti PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
  VERSION ${PROJECT_VERSION} SOVERSION 0.1)

if(TUTTI_MPI)
  add_subdirectory(bindings/mpi)
endif()
