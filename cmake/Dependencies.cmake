# Every outside library, as an imported target.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.37)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(LUA REQUIRED IMPORTED_TARGET lua5.4)
pkg_check_modules(STB REQUIRED IMPORTED_TARGET stb)
if(LACUNA_TESTS)
  pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
endif()

# CUDA_ROOT is a toolkit, or the folder that NVIDIA's NVRTC and runtime wheels unpack into. A wheel's build has them
# under CMAKE_PREFIX_PATH.
set(cuda_hints ${CUDA_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
find_path(CUDA_INCLUDE_DIR nvrtc.h HINTS ${cuda_hints} PATH_SUFFIXES include nvidia/cu13/include REQUIRED)
find_library(NVRTC_LIBRARY NAMES nvrtc libnvrtc.so.13 NAMES_PER_DIR HINTS ${cuda_hints}
             PATH_SUFFIXES lib64 lib nvidia/cu13/lib REQUIRED)
add_library(CUDA::headers INTERFACE IMPORTED)
target_include_directories(CUDA::headers INTERFACE ${CUDA_INCLUDE_DIR})
add_library(CUDA::nvrtc UNKNOWN IMPORTED)
set_target_properties(CUDA::nvrtc PROPERTIES IMPORTED_LOCATION ${NVRTC_LIBRARY})
target_link_libraries(CUDA::nvrtc INTERFACE CUDA::headers)
