/* Times the futex waits that come through syscall(), as Rust's, Abseil's and libstdc++'s do, and
 * sees who ends them. */
#pragma once

/* syscall(SYS_futex, ...). Reach it by a tail call, since its caller ends the stack. */
long futex_call(long address, long operation, long value, long timeout, long other, long bits);
