# A project of its own, built against an installed Balun:
#   cmake -S examples/c -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(balun_examples LANGUAGES C)

find_package(balun REQUIRED)

add_executable(run_saved run_saved.c)
target_link_libraries(run_saved PRIVATE balun::balun)

add_executable(slot_clock slot_clock.c)
target_link_libraries(slot_clock PRIVATE balun::balun)

add_executable(custom_op custom_op.c)
target_link_libraries(custom_op PRIVATE balun::balun)

add_executable(filter filter.c)
target_link_libraries(filter PRIVATE balun::static)

add_executable(nr_receive nr_receive.c)
target_link_libraries(nr_receive PRIVATE balun::balun)

add_executable(arrays arrays/main.c arrays/array.c)
target_link_libraries(arrays PRIVATE balun::balun m)

# A plugin takes only the headers.
add_library(plugin MODULE plugin.c)
target_include_directories(plugin PRIVATE $<TARGET_PROPERTY:balun::balun,INTERFACE_INCLUDE_DIRECTORIES>)
