cmake_minimum_required(VERSION 3.18)
project(boxwood VERSION 0.1.0 LANGUAGES C)

option(BOX_SANITIZE "Build under ASan and UBSan, with the unit tests" OFF)
option(BOX_FUZZ "With BOX_SANITIZE and clang: build the fuzzers in place of the tests" OFF)
option(BOX_SANITIZE_THREADS "Build under ThreadSanitizer" OFF)
option(BOX_WERROR "Treat compiler warnings as errors" OFF)
option(BOX_OPTIMIZE "Optimise and harden; without this, a build is quick and fit only for checks" ON)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto>=3)
pkg_check_modules(ssl REQUIRED IMPORTED_TARGET libssl>=3)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp>=2.5)

add_compile_definitions(_GNU_SOURCE BOX_VERSION="${PROJECT_VERSION}")
add_compile_options(-g -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wundef -Wimplicit-fallthrough -Wwrite-strings
                    -ffile-prefix-map=${CMAKE_SOURCE_DIR}/=)
if(BOX_WERROR)
    add_compile_options(-Werror)
endif()
if(BOX_SANITIZE)
    add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined
                        -fno-sanitize-recover=all)
    add_link_options(-fsanitize=address,undefined)
    if(BOX_FUZZ)
        # Only gcc is sure to define the macro.
        add_compile_options(-fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__=1)
    endif()
elseif(BOX_SANITIZE_THREADS)
    add_compile_options(-O1 -g1 -fsanitize=thread)
    add_link_options(-fsanitize=thread)
elseif(BOX_OPTIMIZE)
    add_compile_options(-O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong
                        -fstack-clash-protection -fno-plt)
    include(CheckIPOSupported)
    check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
    add_link_options(-pie LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)
endif()
if(NOT BOX_OPTIMIZE)
    add_compile_options(-O0 -g0)
endif()

# One library per folder of src/. A part links only what it may use, and a unit test links only
# its own part, so a dependency that points the wrong way fails to link.
function(add_part name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
    add_library(${name} STATIC ${sources})
    set(parts ${name} ${parts} PARENT_SCOPE)
    target_include_directories(${name} PUBLIC src)
    target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

add_part(base Threads::Threads)
add_part(dogwood base)
add_part(config base)
add_part(journal base PkgConfig::crypto)
add_part(policy dogwood journal config)
add_part(sandbox config)
add_part(mediate policy sandbox)
add_part(confine base PkgConfig::seccomp)
add_part(mcp policy confine PkgConfig::crypto PkgConfig::jansson)
add_part(gateway config policy confine mcp PkgConfig::ssl PkgConfig::crypto
         PkgConfig::uv PkgConfig::seccomp PkgConfig::nghttp2 PkgConfig::jansson)

# A cross build runs this through CMAKE_CROSSCOMPILING_EMULATOR.
add_executable(make-filters src/filters/main.c src/filters/rules.c src/sandbox/syscalls.c)
target_link_libraries(make-filters PRIVATE base PkgConfig::seccomp)
add_custom_command(OUTPUT filters.c COMMAND make-filters filters.c DEPENDS make-filters)
target_sources(sandbox PRIVATE filters.c)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(box ${cli_sources})
# Whole archives, so that a name that two parts define is an error rather than a silent choice.
target_link_libraries(box PRIVATE -Wl,--whole-archive ${parts} -Wl,--no-whole-archive)
# At each start libcrypto looks up thousands of its own names, in the order in which libraries load.
list(GET crypto_LINK_LIBRARIES 0 libcrypto)
target_link_options(box PRIVATE LINKER:--push-state,--no-as-needed,${libcrypto},--pop-state)

add_executable(engine-bench EXCLUDE_FROM_ALL bench/engine.c)
target_link_libraries(engine-bench PRIVATE policy)
add_executable(floor EXCLUDE_FROM_ALL bench/floor.c)
target_link_libraries(floor PRIVATE base PkgConfig::seccomp)

if(BOX_SANITIZE)
    enable_testing()
    if(NOT BOX_FUZZ)
        add_subdirectory(tests)
    endif()
    add_subdirectory(fuzz)
endif()
if(BOX_SANITIZE OR BOX_SANITIZE_THREADS)
    add_subdirectory(tests/sanitized)
endif()
