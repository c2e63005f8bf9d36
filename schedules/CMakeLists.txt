# The built-in schedules, selection and the public library.
file(GLOB_RECURSE schedule_files CONFIGURE_DEPENDS *.tutti)
add_library(tutti_catalog STATIC catalog.cpp)
tutti_embed(tutti_catalog tutti::catalog::embedded_files ${CMAKE_CURRENT_SOURCE_DIR} ${schedule_files})
target_link_libraries(tutti_catalog PUBLIC tutti_dsl)

add_library(tutti_aot STATIC aot.cpp)
target_include_directories(tutti_aot PUBLIC include)
target_link_libraries(tutti_aot PUBLIC tutti_compiler)
