/* limits.h: how much the loader accepts. Input past a limit is refused, by name. */
#pragma once

enum {
    DW_MAX_SOURCE_BYTES = 4 << 20, /* In each file. */
    DW_MAX_NAME_BYTES = 512,       /* With its namespace, if that is written. */
    DW_MAX_DEPTH = 128,            /* Each link of `a + b + c` or `a.b.c` is a level too. */
    DW_MAX_NODES = 500000,         /* In a file's syntax tree, before and after macros expand. */
    DW_NODE_BYTES = 256,           /* This much of a string counts as one more node, or step. */
    DW_MAX_MACROS = 1024,          /* In each file. */
    DW_MAX_VARIABLES = 64,         /* In one temporal block; also a macro's parameters. */
    DW_MAX_REQUEST_VALUES = 64,    /* Distinct paths and computed arrays in one block. */
    DW_MAX_PINS = 16,              /* On one kind of event. */
    DW_MAX_MEMBERS = 1024,         /* Of one record, event or list of annotations. */
    DW_MAX_DECLARATIONS = 4096,    /* Of each of entity types, common types, actions and kinds. */
    DW_MAX_TYPE_PARTS = 65536,     /* Of one type, with its common types written out. */
    DW_MAX_CHECK_STEPS = 50000000, /* To validate one policy. */
};
