# Finds the libraries that Tutti builds on.
find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(EXPAT REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(tomlplusplus 3 REQUIRED)
find_library(TUTTI_NETTLE_LIBRARY nettle REQUIRED)
# Only its header is needed: the library is opened at run time, if a schedule asks about sockets or caches.
find_path(TUTTI_HWLOC_INCLUDE_DIR hwloc.h REQUIRED)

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
set(ibverbs_is_recent FALSE)
if(TUTTI_IBVERBS_INCLUDE_DIR)
  # Of the functions that Tutti calls, this one came last.
  file(STRINGS ${TUTTI_IBVERBS_INCLUDE_DIR}/infiniband/verbs.h ibverbs_is_recent REGEX ibv_is_fork_initialized)
endif()
tutti_optional_part(VERBS "TUTTI_IBVERBS_LIBRARY;AND;ibverbs_is_recent" "the libibverbs of rdma-core 35 or later")

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(pmix QUIET pmix>=3)
endif()
tutti_optional_part(PMIX pmix_FOUND libpmix)

# Only its headers are needed: the library is opened at run time, if a setting asks for the engine offload.
if(PkgConfig_FOUND)
  pkg_check_modules(libfabric QUIET libfabric>=1.11)
endif()
tutti_optional_part(OFFLOAD libfabric_FOUND libfabric)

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
tutti_optional_part(MPI "openmpi_FOUND;OR;mpich_FOUND;OR;MPI_C_COMPILER;OR;MPI_HOME" "an MPI library")
if(TUTTI_MPI)
  tutti_optional_part(OPENMPI openmpi_FOUND "Open MPI")
  tutti_optional_part(MPICH mpich_FOUND MPICH)
else()
  set(TUTTI_OPENMPI OFF)
  set(TUTTI_MPICH OFF)
endif()
