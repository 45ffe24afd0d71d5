# The simulated GPU. It is always optimised and never sanitized, because every kernel test waits on it.
file(GLOB sources CONFIGURE_DEPENDS ptx/*.c machine/*.c instructions/*.c driver/*.c)
add_library(lacuna_sim SHARED ${sources})
set_target_properties(lacuna_sim PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                            LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)
target_compile_options(lacuna_sim PRIVATE -O2 -g1 -fopenmp-simd -fno-strict-aliasing -fno-math-errno)
set_source_files_properties(instructions/shortcuts.c instructions/mma.c instructions/wgmma.c machine/warp.c
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
set_source_files_properties(instructions/convert.c instructions/floating.c PROPERTIES COMPILE_OPTIONS -frounding-math)
target_link_libraries(lacuna_sim PRIVATE CUDA::headers PkgConfig::STB Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(lacuna_sim PRIVATE LINKER:-Bsymbolic,-z,nodelete,-z,defs)
