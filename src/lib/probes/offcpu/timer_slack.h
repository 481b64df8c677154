/* A poll that has to wait for the CPU tends to run just as some thread blocks, and so would see the
 * starts of waits too often. */
#pragma once

/* Asks the kernel to wake the calling thread on time. Needs no privilege, and gains no CPU time. */
void timer_slack_minimize(void);
