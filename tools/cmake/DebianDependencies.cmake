# CPack runs this on the staged files. Its own scan would make LLVM a hard dependency, though Tutti works without
# it, so what only the JIT plug-in needs is recommended.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

file(GLOB_RECURSE core "${CPACK_TEMPORARY_DIRECTORY}/libtutti.so.*.*.*")
cmake_path(GET core PARENT_PATH libraries)
file(GLOB required "${libraries}/libtutti_*.so" "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/bin/*")
file(GLOB jit "${libraries}/libtutti_jit*.so")
list(REMOVE_ITEM required ${jit})

find_program(shlibdeps dpkg-shlibdeps REQUIRED)
set(work "${CPACK_TOPLEVEL_DIRECTORY}/scan")
file(WRITE "${work}/debian/control" "")
execute_process(
  COMMAND ${shlibdeps} -O --ignore-missing-info --warnings=0 "-l${libraries}" ${core} ${required} -dRecommends ${jit}
  WORKING_DIRECTORY "${work}" OUTPUT_VARIABLE fields COMMAND_ERROR_IS_FATAL ANY)

foreach(field Depends Recommends)
  if(fields MATCHES "shlibs:${field}=([^\n]*)")
    string(TOUPPER ${field} name)
    set(CPACK_DEBIAN_PACKAGE_${name} "${CMAKE_MATCH_1}")
  endif()
endforeach()
