tutti_component(tutti_compiler . expand optimize verify lower emit jit)
target_compile_definitions(tutti_compiler PRIVATE TUTTI_LIBRARY_FOLDER="${CMAKE_INSTALL_LIBDIR}"
  TUTTI_JIT_FILE="libtutti_jit-${PROJECT_VERSION}.so")
target_link_libraries(tutti_compiler PUBLIC tutti_dsl tutti_plan ${CMAKE_DL_LIBS})

if(TUTTI_JIT)
  add_subdirectory(jit/plugin)
  add_dependencies(tutti_compiler tutti_jit)
endif()

# These only format text: they are slow to optimize and have no time to save.
set_source_files_properties(emit/cpp.cpp emit/unit.cpp PROPERTIES COMPILE_OPTIONS -O0)

tutti_component(tutti_cost cost)
target_link_libraries(tutti_cost PUBLIC tutti_compiler)
