add_library(lacuna_runtime_objects STATIC)
lacuna_add_sources(lacuna_runtime_objects)
target_link_libraries(lacuna_runtime_objects PUBLIC PkgConfig::SQLITE PkgConfig::CJSON PkgConfig::XXHASH PkgConfig::ZSTD
                      CUDA::headers Threads::Threads ${CMAKE_DL_LIBS} m)
