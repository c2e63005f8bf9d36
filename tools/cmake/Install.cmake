# What `cmake --install` and CPack lay out. Every file finds the others by relative paths, so the tree can move.
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tutti_cli PROPERTIES EXPORT_NAME cli INSTALL_RPATH "$ORIGIN/${libraries_from_command}")
install(TARGETS tutti tutti_cli EXPORT TuttiTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TUTTI_JIT)
  set_target_properties(tutti_jit PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tutti_jit LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

# runtime/include has links to the language's and the compiler's headers, which are installed in their place.
file(GLOB headers runtime/include/tutti/*)
foreach(header IN LISTS headers)
  if(NOT IS_SYMLINK ${header})
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tutti)
  endif()
endforeach()
install(DIRECTORY dsl/include/ compiler/include/ TYPE INCLUDE)
install(DIRECTORY schedules/ DESTINATION ${CMAKE_INSTALL_DATADIR}/tutti/schedules
  FILES_MATCHING PATTERN "*.tutti" PATTERN "*.toml")
set(documents ${CMAKE_INSTALL_DATAROOTDIR}/doc/tutti)
install(DIRECTORY docs examples DESTINATION ${documents} PATTERN __pycache__ EXCLUDE)
install(FILES README.md DESTINATION ${documents} OPTIONAL)

set(package ${PROJECT_BINARY_DIR}/package)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tutti)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/TuttiConfig.cmake.in ${package}/TuttiConfig.cmake
  INSTALL_DESTINATION ${cmake_folder} NO_SET_AND_CHECK_MACRO)
# A project that asks for release 0.1 is content with 0.2.
write_basic_package_version_file(${package}/TuttiConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT TuttiTargets NAMESPACE Tutti:: DESTINATION ${cmake_folder})
install(FILES ${package}/TuttiConfig.cmake ${package}/TuttiConfigVersion.cmake
  ${CMAKE_CURRENT_LIST_DIR}/TuttiSchedules.cmake DESTINATION ${cmake_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
  OUTPUT_VARIABLE prefix_from_pc)
cmake_path(APPEND pc_libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
cmake_path(APPEND pc_includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/tutti.pc.in ${package}/tutti.pc @ONLY)
install(FILES ${package}/tutti.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME tutti)
  set(CPACK_PACKAGE_CONTACT "Tutti maintainers <maintainers@users.noreply.tutti.example>"
    CACHE STRING "The Debian package's maintainer")
  set(CPACK_PACKAGE_DESCRIPTION
    "Tutti verifies collective algorithms written in a small language, compiles them\nahead of time or with LLVM, and runs them over shared memory, RDMA verbs and TCP.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  # These are found at run time, and not linked.
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libhwloc15, libpmix2, openmpi-bin | mpich")
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebianDependencies.cmake)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "^${PROJECT_SOURCE_DIR}/build")
  include(CPack)
endif()
