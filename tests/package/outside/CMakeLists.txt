# A project that knows Tutti only as its users do: installed, or fetched from the repository FETCH_FROM.
cmake_minimum_required(VERSION 3.25)
project(Outside LANGUAGES CXX)

if(DEFINED FETCH_FROM)
  include(FetchContent)
  FetchContent_Declare(Tutti GIT_REPOSITORY "${FETCH_FROM}" GIT_TAG "${FETCH_TAG}")
  FetchContent_MakeAvailable(Tutti)
else()
  find_package(Tutti 0.1 REQUIRED)
endif()

add_executable(app app.cpp)
target_link_libraries(app Tutti::tutti)
target_compile_options(app PRIVATE -Wall -Wextra -Werror)
tutti_add_schedules(app SOURCES schedules/my.tutti bcast/knomial RANKS 2..3 8 SET radix=2)
