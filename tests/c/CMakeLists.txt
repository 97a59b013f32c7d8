# Each NAME_test.c is one cmocka program that sees the library's internals and all of support/.
find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
  message(FATAL_ERROR "cmocka is missing: install libcmocka-dev, or pass -DBALUN_TESTS=OFF")
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(balun_test_support STATIC ${support_sources})
target_include_directories(balun_test_support PUBLIC .)
target_compile_definitions(balun_test_support PUBLIC BALUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(balun_test_support PUBLIC balun_objects PkgConfig::cmocka)

file(GLOB test_sources CONFIGURE_DEPENDS *_test.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE balun_test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
                       ENVIRONMENT BALUN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()

# These make functions fail, by standing between the library and them.
set(scarce malloc calloc realloc posix_memalign strndup open_memstream newlocale memfd_create mmap
           munmap pthread_create balun_allocate balun_duplicate balun_grow balun_format
           balun_cpu_compile balun_cpu_load balun_cpu_unload)
set(on_disk openat mkdirat write fsync renameat)
list(TRANSFORM scarce PREPEND LINKER:--wrap=)
list(TRANSFORM on_disk PREPEND LINKER:--wrap=)
target_link_options(out_of_memory_test PRIVATE ${scarce})
target_link_options(full_disk_test PRIVATE ${on_disk})

add_executable(slot_latency ${PROJECT_SOURCE_DIR}/bench/slot_latency.c)
target_link_libraries(slot_latency PRIVATE balun::static)
add_executable(nr_coding_bench ${PROJECT_SOURCE_DIR}/bench/nr_coding.c)
target_link_libraries(nr_coding_bench PRIVATE balun::static m)

# A program built without the sanitizers cannot link a library built with them.
if(BALUN_INSTALL AND NOT BALUN_SANITIZE)
  add_test(NAME install_test
           COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${CMAKE_COMMAND}
                   ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/examples/c ${CMAKE_INSTALL_LIBDIR})
endif()

add_executable(launch_overhead ${PROJECT_SOURCE_DIR}/bench/launch_overhead.c)
target_link_libraries(launch_overhead PRIVATE balun_objects)
