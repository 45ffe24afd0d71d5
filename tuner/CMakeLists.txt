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

foreach(program worker import)
  add_executable(lacuna-${program} programs/${program}.c)
  lacuna_sanitize(lacuna-${program})
  target_link_libraries(lacuna-${program} PRIVATE lacuna_tuner_objects)
  # They call neither Lua nor the generator, and so need not load what those link.
  target_link_options(lacuna-${program} PRIVATE -Wl,--as-needed)
endforeach()

file(GLOB tuned_texts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tuned-db/*.jsonl)
set(tuned_db ${PROJECT_BINARY_DIR}/lacuna-tuned.db)
add_custom_command(
  OUTPUT ${tuned_db}
  COMMAND ${CMAKE_COMMAND} -E rm -f ${tuned_db}.partial
  COMMAND cat /dev/null ${tuned_texts} | $<TARGET_FILE:lacuna-import> ${tuned_db}.partial
  COMMAND ${CMAKE_COMMAND} -E rename ${tuned_db}.partial ${tuned_db}
  DEPENDS lacuna-import ${tuned_texts}
  VERBATIM)
add_custom_target(lacuna_companions DEPENDS ${tuned_db} lacuna-worker)
add_dependencies(lacuna_compiler lacuna_companions)
