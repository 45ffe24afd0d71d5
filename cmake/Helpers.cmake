# Builds a target with the sanitizers that LACUNA_SANITIZE names.
function(lacuna_sanitize target)
  if(LACUNA_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${LACUNA_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(${target} PUBLIC -fsanitize=${LACUNA_SANITIZE})
  endif()
endfunction()

# Adds every C file of the current folder and of the folders below it to a target.
function(lacuna_add_sources target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  target_sources(${target} PRIVATE ${sources})
  lacuna_sanitize(${target})
endfunction()

# Makes a versioned shared library of the whole of the static libraries that follow. It exports only LACUNA_API.
function(lacuna_add_shared_library target file_name)
  file(CONFIGURE OUTPUT ${target}_empty.c CONTENT "")
  add_library(${target} SHARED ${CMAKE_CURRENT_BINARY_DIR}/${target}_empty.c)
  lacuna_sanitize(${target})
  foreach(archive IN LISTS ARGN)
    target_link_options(${target} PRIVATE "SHELL:-Wl,--whole-archive \"$<TARGET_FILE:${archive}>\" -Wl,--no-whole-archive")
  endforeach()
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE -Wl,-Bsymbolic-functions)
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  # Until 1.0, a minor version may change the structs.
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()
