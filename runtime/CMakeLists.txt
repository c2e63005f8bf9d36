add_subdirectory(reduce)

# Plans stand alone, since the compiler needs nothing else of the runtime.
tutti_component(tutti_plan base plan)
target_link_libraries(tutti_plan PUBLIC tutti_reduce Threads::Threads)

set(folders control engine group transport)
if(TUTTI_VERBS)
  list(APPEND folders transport/verbs)
else()
  list(APPEND folders transport/no_verbs)
endif()
tutti_component(tutti_runtime ${folders})
target_compile_definitions(tutti_runtime PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_link_libraries(tutti_runtime PUBLIC tutti_plan)
if(TUTTI_VERBS)
  target_link_libraries(tutti_runtime PUBLIC ${TUTTI_IBVERBS_LIBRARY})
endif()
