# tutti_add_schedules(TARGET SOURCES schedule... RANKS sizes...
#                     [SET name=value...] [HOSTS host... | RANKS_PER_HOST count | MACHINE description]
#                     [PREFIX prefix] [NAME name])
#
# Compiles schedules into TARGET, which can then include "NAME.hpp" (default: "TARGET_schedules.hpp") and is
# linked with Tutti. A schedule is a .tutti file, FILE:NAME, or a built-in's name, and may end in
# :PARAMETER=VALUE. The other arguments are the options of `tutti compile`. The code is written again whenever a
# file that it was made from changes.
cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.25)

function(tutti_add_schedules target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;PREFIX;RANKS_PER_HOST;MACHINE" "SOURCES;RANKS;SET;HOSTS")
  if(NOT TARGET ${target} OR NOT arg_SOURCES OR NOT DEFINED arg_RANKS OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: tutti_add_schedules(TARGET SOURCES schedule... RANKS sizes...), "
                        "after TARGET has been added")
  endif()
  get_target_property(home ${target} SOURCE_DIR)
  if(NOT home STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    message(FATAL_ERROR "tutti_add_schedules must be called in the folder that adds ${target}")
  endif()
  if(NOT CMAKE_CXX_COMPILER_LOADED)
    message(FATAL_ERROR "tutti_add_schedules writes C++: add CXX to the project's LANGUAGES")
  endif()
  if(NOT DEFINED arg_NAME)
    set(arg_NAME ${target}_schedules)
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.schedules")
  set(stem "${folder}/${arg_NAME}")
  get_target_property(sources ${target} SOURCES)
  if("${stem}.cpp" IN_LIST sources)
    message(FATAL_ERROR "${target} already has schedules called ${arg_NAME}: give these another NAME")
  endif()

  list(JOIN arg_RANKS "," ranks)
  set(options "--ranks=${ranks}")
  foreach(setting IN LISTS arg_SET)
    list(APPEND options --set "${setting}")
  endforeach()
  if(DEFINED arg_HOSTS)
    list(JOIN arg_HOSTS "," hosts)
    list(APPEND options "--hosts=${hosts}")
  endif()
  if(DEFINED arg_RANKS_PER_HOST)
    list(APPEND options "--ranks-per-host=${arg_RANKS_PER_HOST}")
  endif()
  if(DEFINED arg_MACHINE)
    list(APPEND options "--machine=${arg_MACHINE}")
  endif()
  if(DEFINED arg_PREFIX)
    list(APPEND options "--prefix=${arg_PREFIX}")
  endif()

  # The depfile names every file that was read. These are named here too, in case the build makes them.
  set(files ${arg_SOURCES})
  list(TRANSFORM files REPLACE "\\.tutti:.*$" ".tutti")
  list(FILTER files INCLUDE REGEX "\\.tutti$")

  add_custom_command(OUTPUT "${stem}.cpp" "${stem}.hpp"
    COMMAND ${CMAKE_COMMAND} -E make_directory "${folder}"
    COMMAND Tutti::cli compile ${options} -o "${stem}.cpp" --depfile "${stem}.d" -- ${arg_SOURCES}
    DEPENDS Tutti::cli ${files}
    DEPFILE "${stem}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the schedules of ${target}"
    VERBATIM)
  target_sources(${target} PRIVATE "${stem}.cpp" "${stem}.hpp")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  # Not target_link_libraries, which would forbid the project the other of that command's two forms.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES Tutti::tutti)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES Tutti::tutti)
endfunction()

cmake_policy(POP)
