# The extension module. In the build tree, python/ is a folder for PYTHONPATH that is laid out as the wheel is.

# Outside pip, the module is for the tests, and they use the system's NumPy and torch.
if(NOT DEFINED Python_EXECUTABLE AND EXISTS /usr/bin/python3)
  set(Python_EXECUTABLE /usr/bin/python3 CACHE FILEPATH "The Python that the module is built for")
endif()
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(pybind11 2.10 QUIET CONFIG)
endif()
find_path(TUTTI_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
tutti_optional_part(PYTHON "pybind11_FOUND;AND;TUTTI_DLPACK_INCLUDE_DIR" "Python 3.10, pybind11 and DLPack")
if(NOT TUTTI_PYTHON)
  return()
endif()

tutti_sources(sources .)
pybind11_add_module(tutti_python MODULE NO_EXTRAS ${sources})
target_include_directories(tutti_python PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(tutti_python SYSTEM PRIVATE ${TUTTI_DLPACK_INCLUDE_DIR})
target_link_libraries(tutti_python PRIVATE tutti fmt::fmt)
add_dependencies(tutti_python tutti_cli)

set(package ${PROJECT_BINARY_DIR}/python/tutti)
set_target_properties(tutti_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS tutti/*)
list(FILTER entries EXCLUDE REGEX "__pycache__$")
foreach(entry IN LISTS entries CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

# A wheel is an installed Tutti whose prefix is the package's folder.
if(SKBUILD)
  install(TARGETS tutti_python LIBRARY DESTINATION .)
endif()
