// Joins the results of a sweep's shards.
#ifndef SWEEP_MERGE_H
#define SWEEP_MERGE_H

#include "gen/base/failure.h"
#include "gen/base/lists.h"
#include "tools/sweep/report.h"

// Refuses a shard of another sweep, or one given twice. One that is missing or unfinished becomes a
// failure in the report, so that the others' results are not lost.
bool merge_shards(word_list paths, sweep_report *report, failure *why);

#endif
