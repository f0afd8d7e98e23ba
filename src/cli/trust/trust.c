#include "cli/commands.h"

int command_trust(int argc, char **argv) {
    (void)argc, (void)argv;
    return usage_error("`box trust` is not supported by this version of box");
}
