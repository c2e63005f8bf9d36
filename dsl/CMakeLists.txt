tutti_component(tutti_dsl .)
target_link_libraries(tutti_dsl PUBLIC Boost::headers)
