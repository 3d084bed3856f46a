// A sweep's sorted results as JUnit XML: a suite for each architecture and device, a case for each
// instance.
#ifndef SWEEP_JUNIT_H
#define SWEEP_JUNIT_H

#include <stdio.h>

#include "tools/sweep/results.h"

void write_junit(FILE *file, const sweep_report *report);

#endif
