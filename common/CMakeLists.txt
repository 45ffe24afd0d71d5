add_library(lacuna_common STATIC)
lacuna_add_sources(lacuna_common)
target_compile_options(lacuna_common PRIVATE -fopenmp-simd)
target_link_libraries(lacuna_common PUBLIC PkgConfig::CJSON m)
