file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/templates/*.cu
     ${PROJECT_SOURCE_DIR}/templates/*.cuh ${PROJECT_SOURCE_DIR}/templates/*.h ${PROJECT_SOURCE_DIR}/patterns/*.lua)
list(APPEND embedded include/lacuna_call.h runtime/params.h)
list(JOIN embedded "," embedded_argument)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT embedded_files.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFILES=${embedded_argument} -DOUTPUT=embedded_files.c -P
          ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${embedded} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)

add_library(lacuna_gen STATIC embedded_files.c)
lacuna_add_sources(lacuna_gen)
# stb_ds spells it typeof, which strict C11 lacks.
target_compile_definitions(lacuna_gen PUBLIC typeof=__typeof__)
target_link_libraries(lacuna_gen PUBLIC lacuna_runtime_objects PkgConfig::LUA PkgConfig::STB OpenMP::OpenMP_C)
