/* Opens the current directory through x86-64's 32-bit system call entry. */
#include <stdio.h>

int main(void) {
    enum { OPEN_32 = 5 };
    int result = OPEN_32;
#ifdef __x86_64__
    /* In a static program the text lies below 4 GiB, where such a call can name it. */
    __asm__ volatile("int $0x80" : "+a"(result) : "b"("."), "c"(0) : "r8", "r9", "r10", "r11");
#endif
    return (result < 0 ? printf("error %d\n", -result) : puts("opened")) < 0;
}
