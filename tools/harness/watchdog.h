// Names the work on a GPU when the process must end over it. No call takes a GPU back from a kernel
// that hangs, and AMD's runtime aborts the process on a memory fault.
#ifndef HARNESS_WATCHDOG_H
#define HARNESS_WATCHDOG_H

// From now on an abort prints `what` and exits with 1. So does the passing of `seconds`, unless 0.
void watchdog_arm(const char *what, unsigned seconds);
// Stops the clock. A driver's thread may still report a fault, so an abort still prints `what`.
void watchdog_stop_clock(void);
// An abort is the program's own again.
void watchdog_disarm(void);

#endif
