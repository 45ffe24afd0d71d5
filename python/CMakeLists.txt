# The wheel's compiled files. They lie side by side in lacuna_native, where each finds the others.
set(destination DESTINATION lacuna_native COMPONENT python)
set_target_properties(lacuna_command PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS lacuna_compiler lacuna_command lacuna-worker RUNTIME ${destination} LIBRARY ${destination})
install(FILES ${PROJECT_BINARY_DIR}/lacuna-tuned.db ${destination})

# A wheel cannot hold links, so the library has one name.
set_property(TARGET lacuna_compiler PROPERTY VERSION)
set_property(TARGET lacuna_compiler PROPERTY SOVERSION)
# The NVRTC that the build found lies in a temporary folder, from which nothing may be loaded later.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/tuner/nvrtc.c TARGET_DIRECTORY lacuna_tuner_objects
             PROPERTY COMPILE_DEFINITIONS LC_NVRTC_FOLDER="/usr/local/cuda/lib64")
