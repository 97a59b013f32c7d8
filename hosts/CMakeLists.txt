set(BALUN_CLI AUTO CACHE STRING "Build the command line: ON, OFF, or AUTO if its libraries are found")
option(BALUN_PYTHON "Build the Python package" OFF)

if(BALUN_CLI AND PROJECT_IS_TOP_LEVEL)
  add_subdirectory(cli)
endif()
if(BALUN_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
