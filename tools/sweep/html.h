// A sweep's sorted results as one page that needs no other file: page.html with its style, script
// and data put in.
#ifndef SWEEP_HTML_H
#define SWEEP_HTML_H

#include <stdio.h>

#include "tools/sweep/results.h"

void write_html(FILE *file, const sweep_report *report);

#endif
