add_subdirectory(unit)

add_executable(cedar_driver peer/driver.c)
target_link_libraries(cedar_driver PRIVATE dogwood PkgConfig::jansson)

add_executable(toml_driver conformance/toml_driver.c)
target_link_libraries(toml_driver PRIVATE config PkgConfig::jansson)

add_executable(sigv4_driver conformance/sigv4_driver.c)
target_link_libraries(sigv4_driver PRIVATE gateway)
