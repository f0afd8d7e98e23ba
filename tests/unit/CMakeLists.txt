# Each PART/NAME_test.c is a program, PART_NAME_test. The folder's other C files are its helpers.
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

add_custom_target(unit-tests)
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
foreach(source ${tests})
    get_filename_component(part ${source} DIRECTORY)
    get_filename_component(stem ${source} NAME_WE)
    if(NOT TARGET ${part}_helpers)
        file(GLOB helpers CONFIGURE_DEPENDS ${part}/*.c)
        list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
        add_library(${part}_helpers STATIC unit.c ${helpers})
        target_include_directories(${part}_helpers PUBLIC .)
        target_link_libraries(${part}_helpers PUBLIC ${part} PkgConfig::cmocka PkgConfig::jansson)
    endif()
    add_executable(${part}_${stem} ${source})
    target_link_libraries(${part}_${stem} PRIVATE ${part}_helpers)
    add_dependencies(unit-tests ${part}_${stem})
    add_test(NAME ${part}_${stem} COMMAND ${part}_${stem})
endforeach()

# Reads back what the sandbox writes without it.
target_link_libraries(sandbox_keystore_test PRIVATE PkgConfig::crypto)
