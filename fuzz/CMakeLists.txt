# Each targets/NAME.c is a program, fuzz_NAME. With BOX_FUZZ it is a fuzzer. Otherwise it is a unit
# test, which replays corpus/NAME.
add_library(fuzz_support STATIC fuzz.c)
target_include_directories(fuzz_support PUBLIC .)
target_link_libraries(fuzz_support PUBLIC base)
if(BOX_FUZZ)
    target_link_options(fuzz_support PUBLIC -fsanitize=fuzzer)
else()
    target_sources(fuzz_support PRIVATE replay.c)
endif()

function(add_fuzzer name)
    add_executable(fuzz_${name} targets/${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_support ${ARGN})
    if(NOT BOX_FUZZ)
        add_dependencies(unit-tests fuzz_${name})
        add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
    endif()
endfunction()

add_fuzzer(dns gateway)
