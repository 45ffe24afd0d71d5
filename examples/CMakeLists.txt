# A project of its own, which builds against an installed Lacuna.
cmake_minimum_required(VERSION 3.22)
project(lacuna_examples C)

find_package(lacuna 0.1 REQUIRED)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS /usr/local/cuda/include REQUIRED)
find_library(CUDA_DRIVER cuda HINTS /usr/local/cuda/lib64/stubs REQUIRED)

add_executable(decode decode.c)
target_include_directories(decode PRIVATE ${CUDA_INCLUDE_DIR})
target_link_libraries(decode PRIVATE lacuna::runtime ${CUDA_DRIVER})
