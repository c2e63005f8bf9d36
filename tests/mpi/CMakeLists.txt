# The programs are plain MPI, and meet Tutti only through LD_PRELOAD.
set(programs ${PROJECT_BINARY_DIR}/test-bin)

add_library(stand_in_cuda MODULE stand_in_cuda.c)
set_target_properties(stand_in_cuda PROPERTIES PREFIX "" OUTPUT_NAME libcuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${programs} C_VISIBILITY_PRESET default)

# mpi_test(MPI CASE): one function of interposer.sh.
function(mpi_test mpi case)
  add_test(NAME mpi_${mpi}_${case}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/interposer.sh ${case} ${mpi} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${programs})
  set_tests_properties(mpi_${mpi}_${case} PROPERTIES TIMEOUT 300 LABELS mpi RESOURCE_LOCK mpi SKIP_RETURN_CODE 77)
endfunction()

function(mpi_c_program mpi library name)
  add_executable(${name}_${mpi} ${ARGN})
  set_target_properties(${name}_${mpi} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${programs})
  target_include_directories(${name}_${mpi} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${name}_${mpi} SYSTEM PRIVATE ${${mpi}_INCLUDE_DIRS})
  target_link_directories(${name}_${mpi} PRIVATE ${${mpi}_LIBRARY_DIRS})
  target_link_libraries(${name}_${mpi} PRIVATE ${library} Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(${name}_${mpi} tutti_${mpi})
endfunction()

# The Fortran programs are built by the test, so that the project's own build needs no Fortran compiler.
function(mpi_suite mpi library)
  mpi_c_program(${mpi} ${library} conformance main.c movement.c transposes.c reductions.c traps.c communicators.c
    habits.c requests.c gpu.c)
  target_compile_options(conformance_${mpi} PRIVATE -O0)
  add_library(profiler_${mpi} MODULE profiler.c)
  set_target_properties(profiler_${mpi} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${programs} C_VISIBILITY_PRESET default)
  target_include_directories(profiler_${mpi} SYSTEM PRIVATE ${${mpi}_INCLUDE_DIRS})
  add_dependencies(conformance_${mpi} profiler_${mpi} stand_in_cuda)
  mpi_c_program(${mpi} ${library} latency ${PROJECT_SOURCE_DIR}/tools/dev/peers/mpi_latency.c)
  foreach(case conformance forms requests habits first_calls profilers gpu fortran passing_through errors settings
      communicators preload latency scalapack ${ARGN})
    mpi_test(${mpi} ${case})
  endforeach()
  if(TUTTI_OFFLOAD)
    mpi_test(${mpi} offload)
  endif()
endfunction()

# Debian builds hpcc and mpi4py for Open MPI only.
if(TUTTI_OPENMPI)
  mpi_suite(openmpi mpi spawn hpcc mpi4py)
  # The benchmarks that no test runs, compiled here so that warnings and the linter reach them.
  set(benchmarks two_rank_floor many_rank_floor mpi_everyday mpi_first_call)
  list(TRANSFORM benchmarks REPLACE .+ ${PROJECT_SOURCE_DIR}/tools/dev/peers/\\0.c)
  add_library(benchmarks OBJECT ${benchmarks})
  target_include_directories(benchmarks SYSTEM PRIVATE ${openmpi_INCLUDE_DIRS})
endif()
if(TUTTI_MPICH)
  mpi_suite(mpich mpich session)
  # These make thousands of MPICH's own calls, each of which costs a time slice if the ranks share a core.
  set_tests_properties(mpi_mpich_latency mpi_mpich_communicators PROPERTIES RUN_SERIAL ON)
endif()
