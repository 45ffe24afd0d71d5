# The command calls the library only through its public headers.
add_executable(lacuna_command)
lacuna_add_sources(lacuna_command)
set_target_properties(lacuna_command PROPERTIES OUTPUT_NAME lacuna)
target_link_libraries(lacuna_command PRIVATE lacuna_compiler lacuna_common PkgConfig::STB)
