file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(lacuna_tuner_objects STATIC ${sources})
lacuna_sanitize(lacuna_tuner_objects)
target_link_libraries(lacuna_tuner_objects PUBLIC lacuna_gen)

get_filename_component(nvrtc_folder ${NVRTC_LIBRARY} DIRECTORY)
file(RELATIVE_PATH worker_folder ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/lacuna)
file(RELATIVE_PATH data_folder ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_DATADIR}/lacuna)
set_property(SOURCE nvrtc.c PROPERTY COMPILE_DEFINITIONS LC_NVRTC_FOLDER="${nvrtc_folder}")
set_property(SOURCE installed.c PROPERTY COMPILE_DEFINITIONS LC_WORKER_FOLDER="${worker_folder}"
                                         LC_DATA_FOLDER="${data_folder}")

# It holds the runtime too, so a program links one library or the other.
lacuna_add_shared_library(lacuna_compiler lacuna-compiler lacuna_tuner_objects lacuna_gen lacuna_runtime_objects)
