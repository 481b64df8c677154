/* CPython 3.10 to 3.14, on 64-bit little-endian machines. */
#pragma once

#include "common/interpreter/interpreter.h"

typeof(interpreter_find) cpython_find;
typeof(interpreter_walk) cpython_walk;
typeof(interpreter_lock_find) cpython_lock_find;
