// Predicts how much faster or slower a problem becomes from one compiled set to another.
#ifndef TOOLS_CLI_SPEED_CHANGES_H
#define TOOLS_CLI_SPEED_CHANGES_H

#include "tools/predict/predictor.h"

typedef struct speed_query {
  kernel_set *old, *new;
  const ts_set *names; // what the problems were read with
  const device_model *card;
} speed_query;

// Why two sets that both have an architecture cannot be compared on it.
typedef enum speed_obstacle {
  NO_OBSTACLE,
  NOT_MEANT_FOR_PREDICTION, // it is not calibrated, or a set is not compiled
  PREDICTION_BROKEN
} speed_obstacle;

// Sets `asked->card` if there is no obstacle, and otherwise `why`.
speed_obstacle find_card(speed_query *asked, const char *arch, int64_t compute_units, failure *why);

// True only if both sets have the same current code object for the instance.
bool has_same_code(const speed_query *asked, const char *instance);

// `moves` is an array of problems that both sets serve. Each gains `predicted_slowdown`, with
// `predicted_us` on both its sides, or `unpredicted` with the cause.
bool predict_moves(const speed_query *asked, json_t *moves, failure *why);

#endif
