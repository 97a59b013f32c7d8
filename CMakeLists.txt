cmake_minimum_required(VERSION 3.22)
project(balun VERSION 0.2.1 LANGUAGES C
  DESCRIPTION "Compiles signal-processing graphs into fused kernels for GPUs and CPUs")

include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(standalone ON)
else()
  set(standalone OFF)
endif()
option(BALUN_TESTS "Build the C tests (needs cmocka)" ${standalone})
option(BALUN_INSTALL "Install the libraries, headers and package files" ${standalone})
option(BALUN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BALUN_FUZZ "Build the fuzzers of tests/fuzz, with the sanitizers (needs Clang)" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Asserts stay in every build: a compiler that has gone wrong must not carry on to a wrong result.
add_compile_options(-Wall -Wextra -Wshadow -UNDEBUG)

if(BALUN_SANITIZE OR BALUN_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(BALUN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# ---- The library

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "xxhash.h is missing: install libxxhash-dev (Debian) or xxhash-devel (Fedora)")
endif()
set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
add_library(balun_objects OBJECT ${core_sources})
target_include_directories(balun_objects PUBLIC include src)
target_include_directories(balun_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(balun_objects PUBLIC _GNU_SOURCE BALUN_VERSION="${PROJECT_VERSION}")
target_link_libraries(balun_objects PUBLIC ${system_libraries})

# The assembler embeds preludes and templates, so the compiler's list of dependencies misses them.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS src/*.inc src/*.in)
foreach(source ${core_sources})
  file(STRINGS ${source} embeds REGEX "BALUN_EMBED" LIMIT_COUNT 1)
  if(embeds)
    set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${embedded}")
  endif()
endforeach()

add_library(balun_shared SHARED $<TARGET_OBJECTS:balun_objects>)
add_library(balun_static STATIC $<TARGET_OBJECTS:balun_objects>)
add_library(balun::balun ALIAS balun_shared)
add_library(balun::static ALIAS balun_static)

# Worker threads outlive any dlclose, so the code that they run has to stay loaded.
target_link_options(balun_shared PRIVATE LINKER:-z,nodelete)
set_target_properties(balun_shared PROPERTIES EXPORT_NAME balun VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(balun_static PROPERTIES EXPORT_NAME static)

foreach(library balun_shared balun_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME balun)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${system_libraries})
endforeach()

# The cache goes by a hash of the sources, so all programs built from them share its entries.
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS include/*.h src/*.[ch] hosts/*.[ch] hosts/*.cc hosts/*.py)
list(APPEND hashed ${embedded})
list(JOIN hashed "\n" hashed_lines)
file(CONFIGURE OUTPUT hashed.txt CONTENT "@hashed_lines@" @ONLY)
add_custom_command(OUTPUT generated/source_digest.h DEPENDS ${hashed} ${PROJECT_BINARY_DIR}/hashed.txt
                   COMMAND ${CMAKE_COMMAND} -DLIST=hashed.txt -DOUTPUT=generated/source_digest.h
                           -P ${PROJECT_SOURCE_DIR}/cmake/digest.cmake VERBATIM)
target_sources(balun_objects PRIVATE ${PROJECT_BINARY_DIR}/generated/source_digest.h)
set_source_files_properties(src/engine/cache.c
                            PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)

# ---- Everything around it

if(BALUN_INSTALL)
  include(cmake/install.cmake)
endif()

if(BALUN_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()

add_subdirectory(hosts)

if(BALUN_FUZZ OR (BALUN_TESTS AND TARGET balun_cli AND TARGET balun_cuda))
  add_subdirectory(tests/fuzz)
endif()
