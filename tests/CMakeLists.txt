add_subdirectory(sim)
add_subdirectory(support)
add_subdirectory(fuzz)
add_subdirectory(threads)

option(LACUNA_TEST_ON_GPU "Run kernels on the machine's GPU in place of the simulator" OFF)
# These inject faults, read the simulator's counters or need several GPUs, so they run on it in any case.
set(simulated_folders emit sim/tests runtime tuner)

# Makes the C files of a folder one Criterion program, test_<folder>, linked with the libraries that follow.
function(lacuna_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.c)
  string(REPLACE "/" "_" name test_${folder})
  add_executable(${name} ${sources})
  lacuna_sanitize(${name})
  target_link_libraries(${name} PRIVATE PkgConfig::CRITERION ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
  if(NOT LACUNA_TEST_ON_GPU OR folder IN_LIST simulated_folders)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION
                                            LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/sim)
  endif()
endfunction()

lacuna_add_tests(expr lacuna_gen)
lacuna_add_tests(sim/tests lacuna_sim CUDA::nvrtc m)
target_compile_definitions(test_sim_tests PRIVATE KERNEL_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/sim/tests/kernels")
lacuna_add_tests(model lacuna_gen)
lacuna_add_tests(ring lacuna_test_support)
lacuna_add_tests(kernels lacuna_test_support)

lacuna_add_tests(runtime lacuna_test_support lacuna_sim)
target_compile_definitions(test_runtime PRIVATE FIXTURE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/runtime")
lacuna_add_tests(tuner lacuna_test_support)
target_compile_definitions(test_tuner PRIVATE FIXTURE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/tuner")
target_link_options(test_tuner PRIVATE
                    LINKER:--wrap=lc_list_choices,--wrap=lc_generate,--wrap=lacuna_device_describe,--wrap=lc_worker_time)

# The installed libraries would need the sanitizers' runtime, which a program built outside does not link.
if(NOT LACUNA_SANITIZE)
  add_test(NAME test_install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/test.sh ${PROJECT_BINARY_DIR} ${CUDA_INCLUDE_DIR})
endif()
# The example builds with the rest too, for its warnings.
add_library(lacuna_example OBJECT ${PROJECT_SOURCE_DIR}/examples/decode.c)
target_include_directories(lacuna_example PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(lacuna_example PRIVATE CUDA::headers)
lacuna_add_tests(backward lacuna_test_support)
target_sources(test_backward PRIVATE kernels/harness.c)
lacuna_add_tests(lua lacuna_test_support)
lacuna_add_tests(patterns lacuna_test_support)
lacuna_add_tests(reference lacuna_test_support)
lacuna_add_tests(linear lacuna_test_support)
lacuna_add_tests(cli lacuna_compiler lacuna_common PkgConfig::STB)
target_sources(test_cli PRIVATE ../cli/files.c ../cli/safetensors.c)
target_compile_definitions(test_cli PRIVATE LACUNA_COMMAND="$<TARGET_FILE:lacuna_command>")
add_dependencies(test_cli lacuna_command)
lacuna_add_tests(lower lacuna_test_support)
target_sources(test_lower PRIVATE kernels/harness.c backward/cases.c)
lacuna_add_tests(emit lacuna_test_support lacuna_sim)
target_sources(test_emit PRIVATE expr/trees.c)

# These spend their time in NVRTC and the simulator.
set_tests_properties(test_sim_tests test_kernels test_backward test_linear test_lower PROPERTIES LABELS device)
