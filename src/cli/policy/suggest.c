#include "cli/commands.h"

int command_policy_suggest(int argc, char **argv) {
    (void)argc, (void)argv;
    return usage_error("`box policy suggest` is not supported by this version of box");
}
