# The command calls the library only through its public headers. These small helpers are compiled into both.
add_library(lacuna_helpers OBJECT ../runtime/error.c ../gen/half.c ../gen/model/json_text.c)
lacuna_sanitize(lacuna_helpers)
target_compile_options(lacuna_helpers PRIVATE -fopenmp-simd)
target_link_libraries(lacuna_helpers PUBLIC PkgConfig::CJSON m)

add_executable(lacuna_command)
lacuna_add_sources(lacuna_command)
set_target_properties(lacuna_command PROPERTIES OUTPUT_NAME lacuna)
target_include_directories(lacuna_command PRIVATE ${PROJECT_SOURCE_DIR}/tuner)
target_link_libraries(lacuna_command PRIVATE lacuna_compiler lacuna_helpers PkgConfig::STB)
