# The MPI interposer, once for each MPI. It needs only that MPI's headers, since it links no MPI library.
tutti_sources(core_sources .)

# tutti_interposer(NAME INCLUDE_FOLDER...): libtutti_NAME.so, which is preloaded, and the core that it opens.
function(tutti_interposer name)
  add_library(tutti_${name}_core MODULE ${core_sources})
  target_link_libraries(tutti_${name}_core PRIVATE tutti fmt::fmt)
  target_compile_definitions(tutti_${name}_core PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  set_target_properties(tutti_${name}_core PROPERTIES INSTALL_RPATH $ORIGIN)

  add_library(tutti_${name} MODULE preload.c)
  target_link_libraries(tutti_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_definitions(tutti_${name} PRIVATE TUTTI_MPI_CORE="$<TARGET_FILE_NAME:tutti_${name}_core>")
  # A sanitizer's runtime can't be loaded into a shell or a launcher.
  target_compile_options(tutti_${name} PRIVATE -O2 -fno-sanitize=all)
  target_link_options(tutti_${name} PRIVATE -fno-sanitize=all)
  add_dependencies(tutti_${name} tutti_${name}_core)

  foreach(target tutti_${name} tutti_${name}_core)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
    target_include_directories(${target} SYSTEM PRIVATE ${ARGN})
    if(TUTTI_INSTALL)
      install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
    endif()
  endforeach()
endfunction()

if(TUTTI_OPENMPI)
  tutti_interposer(openmpi ${openmpi_INCLUDE_DIRS})
endif()
if(TUTTI_MPICH)
  tutti_interposer(mpich ${mpich_INCLUDE_DIRS})
endif()
if(MPI_C_COMPILER OR MPI_HOME)
  find_package(MPI 3 REQUIRED COMPONENTS C)
  tutti_interposer(mpi ${MPI_C_INCLUDE_DIRS} ${MPI_C_COMPILER_INCLUDE_DIRS})
  # MPICH's mpicc_abi selects the standard ABI's header by a definition.
  target_compile_definitions(tutti_mpi PRIVATE ${MPI_C_COMPILE_DEFINITIONS})
  target_compile_definitions(tutti_mpi_core PRIVATE ${MPI_C_COMPILE_DEFINITIONS})
endif()
