/* Prints the IPv4 address of each name, then those of the interfaces. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        struct addrinfo *found;
        int failure =
            getaddrinfo(argv[i], NULL, &(struct addrinfo){ .ai_flags = AI_ADDRCONFIG }, &found);
        if (failure) {
            fprintf(stderr, "%s: %s\n", argv[i], gai_strerror(failure));
            return 1;
        }
        puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr));
        freeaddrinfo(found);
    }
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return 1;
    for (const struct ifaddrs *a = all; a; a = a->ifa_next)
        if (a->ifa_addr && a->ifa_addr->sa_family == AF_INET)
            puts(inet_ntoa(((struct sockaddr_in *)a->ifa_addr)->sin_addr));
    freeifaddrs(all);
    return 0;
}
