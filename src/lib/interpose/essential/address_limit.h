#pragma once

/* For just before exec: gives the kernel the RLIMIT_AS that the program asked for. */
void address_limit_restore(void);
