// What `inspect` prints for one instance.
#ifndef INSPECT_REPORT_H
#define INSPECT_REPORT_H

#include "tools/inspect/inspector.h"

void print_inspection_heading(const char *arch, bool simulated);
void print_inspection_row(const instance_report *report);
// `listing` adds the hot loop's instructions.
void print_inspection_details(const instance_report *report, bool listing);
json_t *inspection_json(const instance_report *report, bool listing);

#endif
