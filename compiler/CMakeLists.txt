tutti_component(tutti_compiler . expand optimize verify)
target_link_libraries(tutti_compiler PUBLIC tutti_dsl)
