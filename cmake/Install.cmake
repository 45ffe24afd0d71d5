# Installing and packaging. A server needs only the component `runtime`; `development` builds programs against it.
include(CMakePackageConfigHelpers)

set_target_properties(lacuna PROPERTIES EXPORT_NAME runtime)
set_target_properties(lacuna_compiler PROPERTIES EXPORT_NAME compiler)
install(TARGETS lacuna EXPORT lacuna-runtime LIBRARY COMPONENT runtime NAMELINK_COMPONENT development)
install(TARGETS lacuna_compiler EXPORT lacuna-compiler LIBRARY COMPONENT compiler)
install(FILES include/lacuna.h include/lacuna_call.h TYPE INCLUDE COMPONENT development)
install(FILES include/lacuna_analysis.h include/lacuna_compiler.h TYPE INCLUDE COMPONENT compiler)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(lacuna_command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS lacuna_command RUNTIME COMPONENT compiler)
install(TARGETS lacuna-worker DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/lacuna COMPONENT compiler)
install(FILES ${PROJECT_BINARY_DIR}/lacuna-tuned.db DESTINATION ${CMAKE_INSTALL_DATADIR}/lacuna COMPONENT compiler)
install(DIRECTORY patterns DESTINATION ${CMAKE_INSTALL_DATADIR}/lacuna COMPONENT compiler)
install(DIRECTORY docs/ examples TYPE DOC COMPONENT development)

# Both kinds of package file find the installation from their own place, so that it can move.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lacuna)
write_basic_package_version_file(lacuna-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/lacuna-config.cmake ${PROJECT_BINARY_DIR}/lacuna-config-version.cmake DESTINATION ${package_folder}
        COMPONENT development)
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

function(lacuna_install_package_files library export component)
  install(EXPORT ${export} NAMESPACE lacuna:: DESTINATION ${package_folder} COMPONENT ${component})
  configure_file(cmake/lacuna.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT ${component})
endfunction()
lacuna_install_package_files(lacuna lacuna-runtime development)
lacuna_install_package_files(lacuna-compiler lacuna-compiler compiler)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_VENDOR "Lacuna")
set(CPACK_PACKAGE_CONTACT "The Lacuna project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libsqlite3-0 (>= 3.37)") # for STRICT tables, which no symbol shows
include(CPack)
