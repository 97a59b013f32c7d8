# Installs the libraries and headers, with a CMake package and a pkg-config file. Both find the
# rest relative to themselves, so the installed tree may be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/balun)

install(TARGETS balun_shared balun_static EXPORT balun-targets)
install(DIRECTORY include/balun TYPE INCLUDE)
install(EXPORT balun-targets NAMESPACE balun:: DESTINATION ${package_dir})

write_basic_package_version_file(balun-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/balun-config.cmake ${PROJECT_BINARY_DIR}/balun-config-version.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/balun.pc.in balun.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/balun.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
