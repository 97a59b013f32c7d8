# Each NAME_fuzz.c is one libFuzzer program, which sees the insides of the library and of the command
# line. Without BALUN_FUZZ they are only compiled, which also shows them to clang-tidy.
set(hosts ${PROJECT_SOURCE_DIR}/hosts)
find_package(PkgConfig REQUIRED)
pkg_check_modules(fuzzed_libraries REQUIRED IMPORTED_TARGET jansson libpcap sndfile libzstd liblz4)
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${hosts}/cli ${hosts}/cuda)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wno-unused-parameter)
link_libraries(balun::static PkgConfig::fuzzed_libraries m)

file(GLOB fuzz_sources CONFIGURE_DEPENDS *_fuzz.c)
if(NOT BALUN_FUZZ)
  add_library(balun_fuzzers OBJECT ${fuzz_sources})
  return()
endif()

file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS ${hosts}/cli/*.c ${hosts}/cuda/core/image.c)
list(REMOVE_ITEM host_sources ${hosts}/cli/main.c ${hosts}/cli/commands/cuda.c)
add_library(fuzzed_hosts STATIC ${host_sources})

foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzzed_hosts)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
target_link_options(saved_fuzz PRIVATE LINKER:--wrap=balun_candidate_build)
