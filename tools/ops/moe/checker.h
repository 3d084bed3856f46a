// What mixture of experts gives `verify`, as in checker.h, and `inspect`.
#ifndef VERIFY_MOE_CHECKER_H
#define VERIFY_MOE_CHECKER_H

#include "gen/base/memory.h"
#include "tools/verify/checker.h"

demand moe_measure(const problem *item);
bool moe_run(device *dev, const problem *item, const ts_selection *selection, const char *what,
             double *bound_used, failure *why);
bool moe_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes, failure *why);
bool moe_random_shape(device *dev, const ts_instance *instance, uint64_t seed, shape_list *shapes,
                      failure *why);

// A problem of one full block of one expert, with whole tiles and at least `k_tiles` along K.
void moe_write_whole_tiles(buffer *line, const ts_instance *instance, int k_tiles);

#endif
