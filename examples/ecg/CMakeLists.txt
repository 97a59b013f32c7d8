# Run ecg.py in this folder first: it writes heart/.
cmake_minimum_required(VERSION 3.22)
project(monitor LANGUAGES C)

add_subdirectory(heart EXCLUDE_FROM_ALL)

add_executable(monitor monitor.c)
target_link_libraries(monitor PRIVATE heart_engine)
