// The cards for which a command predicts.
#ifndef PREDICT_CARDS_H
#define PREDICT_CARDS_H

#include "tools/predict/predictor.h"

typedef struct card_choice {
  const bool *wanted;    // a flag for each of the set's targets, or NULL for all
  bool are_named;        // so that one without calibration is an error, and not passed over
  int64_t compute_units; // 0 for each architecture's largest card
} card_choice;

// Returns at least one, and then NULL; the caller frees the list. NULL on failure.
const device_model **choose_cards(const ts_set *set, card_choice choice, failure *why);

// As in "gfx942 (MI300X, 304 CUs; weakly calibrated)". The caller frees it.
char *card_title(const device_model *card);

#endif
