# Each targets/NAME.c is a program, fuzz_NAME. With BOX_FUZZ it is a fuzzer. Otherwise it is a unit
# test, which replays corpus/NAME.
add_library(fuzz_support STATIC fuzz.c pretend_root.c sample_box.c scratch.c verdicts.c
            ../tests/unit/dogwood/oracle.c)
target_include_directories(fuzz_support PUBLIC .)
target_link_libraries(fuzz_support PUBLIC dogwood)
if(BOX_FUZZ)
    target_link_options(fuzz_support PUBLIC -fsanitize=fuzzer LINKER:--wrap=_exit)
    # Unlike gcc, clang counts `items + 0` on an empty, null array as an overflow.
    target_compile_options(base PUBLIC -fno-sanitize=pointer-overflow
                           -Wno-missing-field-initializers)
    # In these, tracing each comparison takes a third of the time, and the dictionaries do its work.
    foreach(part base dogwood)
        target_compile_options(${part} PRIVATE -fno-sanitize-coverage=trace-cmp)
    endforeach()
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

add_fuzzer(aws gateway)
add_fuzzer(channel policy)
add_fuzzer(config config)
add_fuzzer(dns gateway)
add_fuzzer(fields gateway)
add_fuzzer(git)
add_fuzzer(http gateway)
add_fuzzer(journal policy)
add_fuzzer(mcp mcp)
add_fuzzer(otlp gateway)
add_fuzzer(policy policy)
add_fuzzer(schema dogwood)
add_fuzzer(scrub gateway)
add_fuzzer(temporal dogwood)
add_fuzzer(toml config)
add_fuzzer(trace dogwood)

target_sources(fuzz_git PRIVATE ../src/cli/run/git/settings.c)
foreach(call access getcwd lstat open readlink stat)
    target_link_options(fuzz_config PRIVATE LINKER:--wrap=${call})
endforeach()
