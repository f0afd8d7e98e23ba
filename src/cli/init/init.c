#include "cli/commands.h"

int command_init(int argc, char **argv) {
    (void)argc, (void)argv;
    return usage_error("`box init` is not supported by this version of box");
}
