cmake_minimum_required(VERSION 3.22)
project(lacuna VERSION 0.1.0 DESCRIPTION "A sparse attention compiler" LANGUAGES C)

option(LACUNA_TESTS "Build the tests and the simulated GPU" ON)
option(LACUNA_WERROR "Treat compiler warnings as errors" OFF)
set(LACUNA_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${LACUNA_WERROR}>:-Werror>)
# The public headers lie side by side once they are installed, so one finds the other by its bare name.
include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-idirafter${PROJECT_SOURCE_DIR}/runtime)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Helpers.cmake)

add_subdirectory(runtime)
add_subdirectory(gen)
add_subdirectory(tuner)

if(SKBUILD)
  add_subdirectory(python)
endif()

if(LACUNA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
