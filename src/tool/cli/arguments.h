/* How a command reads its arguments. src/tool/manual/ links the commands with another
 * arguments_parse(), which describes them instead. */
#pragma once

#include <argp.h>

/* argp_parse(), with a --help that opens with the examples. Exits after help or a usage error. */
void arguments_parse(const struct argp *argp, int argc, char **argv, unsigned flags, void *input);
