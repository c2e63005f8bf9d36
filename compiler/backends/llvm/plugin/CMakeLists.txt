set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/primitives.bc)
file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/compiler/include/tutti/*.hpp)
add_custom_command(OUTPUT ${bitcode}
  COMMAND ${TUTTI_CLANG} -std=c++20 -O2 -fPIC -fno-exceptions -mllvm -unroll-runtime=false -fno-vectorize -fno-slp-vectorize
          -fno-discard-value-names -fno-stack-protector -Wall -Wextra -I${PROJECT_SOURCE_DIR}/compiler/include
          -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/primitives.cpp -o ${bitcode}
  DEPENDS primitives.cpp ${headers}
  COMMENT "Building the JIT's bitcode"
  VERBATIM)

add_library(tutti_jit MODULE generate.cpp orc.cpp)
tutti_embed(tutti_jit tutti::compiler::embedded_bitcode ${CMAKE_CURRENT_BINARY_DIR} ${bitcode})
set_target_properties(tutti_jit PROPERTIES OUTPUT_NAME tutti_jit-${PROJECT_VERSION})
target_include_directories(tutti_jit PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/compiler/include)
target_include_directories(tutti_jit SYSTEM PRIVATE ${TUTTI_LLVM_INCLUDE_DIR})
# The time goes into LLVM's own code, so optimizing ours would only slow the build.
target_compile_options(tutti_jit PRIVATE -O0)
# Debian's link to the library belongs to the development package. Through it, our package would not name LLVM's own.
file(REAL_PATH ${TUTTI_LLVM_LIBRARY} llvm_library)
target_link_libraries(tutti_jit PRIVATE tutti_guard ${llvm_library} ${CMAKE_DL_LIBS})
