// Collects a sweep's results, shows them as they come, and sums them up.
#ifndef SWEEP_REPORT_H
#define SWEEP_REPORT_H

#include "tools/sweep/results.h"

// Both take over their JSON.
void begin_sweep_report(sweep_report *report, json_t *heading, size_t expected);
void add_sweep_result(sweep_report *report, json_t *result);

// Sorts the results, writes the files, prints the failures and the count, and returns the exit
// status.
int conclude_sweep(sweep_report *report, bool strict);
void sweep_report_free(sweep_report *report);

#endif
