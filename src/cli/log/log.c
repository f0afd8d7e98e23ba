#include "cli/commands.h"

int command_log(int argc, char **argv) {
    (void)argc, (void)argv;
    return usage_error("`box log` is not supported by this version of box");
}
