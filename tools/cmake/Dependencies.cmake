# Finds the libraries that Tutti builds on.
find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(tomlplusplus 3 REQUIRED)
find_library(TUTTI_NETTLE_LIBRARY nettle REQUIRED)

# tutti_optional_part(NAME FOUND NEEDS): declares the option TUTTI_NAME. It is AUTO, ON or OFF in the cache, and
# from here on says whether the part is built.
macro(tutti_optional_part name found needs)
  set(TUTTI_${name} AUTO CACHE STRING "AUTO, ON or OFF: the part that needs ${needs}")
  if(NOT TUTTI_${name})
    message(STATUS "Tutti ${name}: switched off")
  elseif(${found})
    set(TUTTI_${name} ON)
    message(STATUS "Tutti ${name}: on, with ${needs}")
  elseif(TUTTI_${name} STREQUAL "AUTO")
    set(TUTTI_${name} OFF)
    message(STATUS "Tutti ${name}: off, for want of ${needs}")
  else()
    message(FATAL_ERROR "TUTTI_${name} is ON, but it needs ${needs}")
  endif()
endmacro()

find_library(TUTTI_IBVERBS_LIBRARY ibverbs)
find_path(TUTTI_IBVERBS_INCLUDE_DIR infiniband/verbs.h)
tutti_optional_part(VERBS "TUTTI_IBVERBS_LIBRARY;AND;TUTTI_IBVERBS_INCLUDE_DIR" libibverbs)

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(pmix QUIET pmix>=3)
endif()
tutti_optional_part(PMIX pmix_FOUND libpmix)

# llvm-config, since LLVM's CMake package also demands libraries that the JIT does not use.
find_program(TUTTI_LLVM_CONFIG llvm-config-19)
find_program(TUTTI_CLANG clang++-19)
if(TUTTI_LLVM_CONFIG)
  execute_process(COMMAND ${TUTTI_LLVM_CONFIG} --prefix OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_path(TUTTI_LLVM_INCLUDE_DIR llvm/IR/Module.h PATHS ${llvm_prefix}/include NO_DEFAULT_PATH)
  find_library(TUTTI_LLVM_LIBRARY NAMES LLVM-19 LLVM PATHS ${llvm_prefix}/lib ${llvm_prefix}/lib64 NO_DEFAULT_PATH)
endif()
tutti_optional_part(JIT "TUTTI_LLVM_INCLUDE_DIR;AND;TUTTI_LLVM_LIBRARY;AND;TUTTI_CLANG" "LLVM 19 and clang 19")

# Both can be installed at once, which FindMPI does not allow for.
if(PkgConfig_FOUND)
  pkg_check_modules(openmpi QUIET ompi-c)
  pkg_check_modules(mpich QUIET mpich)
endif()
tutti_optional_part(OPENMPI openmpi_FOUND "Open MPI")
tutti_optional_part(MPICH mpich_FOUND MPICH)
