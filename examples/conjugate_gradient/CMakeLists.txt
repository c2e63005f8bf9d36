# This folder builds as part of Tutti, or alone against an installed copy.
cmake_minimum_required(VERSION 3.25)
project(ConjugateGradient LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(Tutti REQUIRED)
endif()

add_executable(conjugate_gradient main.cpp)
tutti_add_schedules(conjugate_gradient SOURCES dot_products.tutti alltoall/direct RANKS 1..64)
