# find_package(lacuna) gives lacuna::runtime, and lacuna::compiler where that is installed.
include("${CMAKE_CURRENT_LIST_DIR}/lacuna-runtime.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/lacuna-compiler.cmake" OPTIONAL)
