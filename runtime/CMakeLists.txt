# Stored kernels are tied to the layout of their parameter. Its name is a hash of the two headers, less their comments.
set(layout_headers ${PROJECT_SOURCE_DIR}/include/lacuna_call.h ${CMAKE_CURRENT_SOURCE_DIR}/params.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layout_headers})
foreach(header IN LISTS layout_headers)
  file(READ ${header} text)
  string(REGEX REPLACE "/\\*[^*]*\\*+([^/*][^*]*\\*+)*/|[ \r\n]" "" text "${text}")
  string(MD5 layout "${layout}${text}")
endforeach()
set_property(SOURCE manifest.c PROPERTY COMPILE_DEFINITIONS LC_PARAMS_LAYOUT="${layout}")
set_property(SOURCE plan.c PROPERTY COMPILE_DEFINITIONS LC_VERSION="${PROJECT_VERSION}")

add_library(lacuna_runtime_objects STATIC)
lacuna_add_sources(lacuna_runtime_objects)
target_link_libraries(lacuna_runtime_objects PUBLIC lacuna_common PkgConfig::SQLITE PkgConfig::XXHASH PkgConfig::ZSTD
                      CUDA::headers Threads::Threads ${CMAKE_DL_LIBS})

lacuna_add_shared_library(lacuna lacuna lacuna_runtime_objects)
