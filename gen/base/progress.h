// One line of progress on standard error, if that is a terminal. For one thread at a time.
#ifndef GEN_PROGRESS_H
#define GEN_PROGRESS_H

#include <stddef.h>

// Cheap to call often: it draws at most ten times a second.
void progress_show(const char *label, size_t done, size_t total);
// Call it before printing anything else.
void progress_clear(void);

#endif
