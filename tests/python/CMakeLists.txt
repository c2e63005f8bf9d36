if(NOT TARGET tutti_python)
  message(WARNING "The Python package is not built, so its tests will not run")
  return()
endif()

# installed.sh runs the same tests on the newest torch. It downloads that, so CI calls it and ctest does not.
file(GLOB torch_tests CONFIGURE_DEPENDS test_torch_*.py)
file(GLOB module_tests CONFIGURE_DEPENDS test_*.py)
list(REMOVE_ITEM module_tests ${torch_tests})
foreach(part module torch)
  add_test(NAME python_${part} COMMAND ${Python_EXECUTABLE} -m pytest -p no:cacheprovider ${${part}_tests})
  set_tests_properties(python_${part} PROPERTIES TIMEOUT 900 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endforeach()
