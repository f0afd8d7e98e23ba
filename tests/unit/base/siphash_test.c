#include "unit.h"

#include "base/siphash.h"

/* Key 00..0f and message 00..n-1. The results are OpenSSL's, from `openssl mac SIPHASH`. */
TEST(results_are_those_of_another_implementation) {
    static const struct {
        size_t n;
        struct sip128 want;
    } cases[] = {
        { 0, { 0xe6a825ba047f81a3, 0x930255c71472f66d } },
        { 7, { 0x53c1dbd8beebf1a1, 0x3982f01fa64ab8c0 } },
        { 8, { 0x61f55862baa9623b, 0xb49714f364e2830f } },
        { 37, { 0x1a0efce601bf620d, 0x2b69d3c551473c0d } },
    };
    unsigned char message[64];
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = (unsigned char)i;
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct sip128 got =
            siphash((struct sip128){ 0x0706050403020100, 0x0f0e0d0c0b0a0908 }, message, cases[i].n);
        assert_memory_equal(&got, &cases[i].want, sizeof got);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_are_those_of_another_implementation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
