cmake_minimum_required(VERSION 3.22)
project(balun VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
add_library(balun_objects OBJECT ${core_sources})
target_include_directories(balun_objects PUBLIC include src)
target_compile_definitions(balun_objects PUBLIC _GNU_SOURCE BALUN_VERSION="${PROJECT_VERSION}")
