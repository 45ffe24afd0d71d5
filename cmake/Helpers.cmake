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
