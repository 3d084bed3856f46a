#include "tools/predict/cards.h"

#include <stdlib.h>

const device_model **choose_cards(const ts_set *set, card_choice choice, failure *why) {
  const device_model **cards =
      (const device_model **)allocate_zeroed(set->target_count + 1, sizeof(void *));
  size_t count = 0;
  bool ok = set->target_count || fail_with(why, EXIT_CHECK_FAILED, "the set has no instance");
  for (size_t t = 0; ok && t < set->target_count; ++t) {
    if (choice.wanted && !choice.wanted[t]) continue;
    cards[count] = find_device_model(set->targets[t].arch, choice.compute_units, why);
    ok = cards[count] || !choice.are_named;
    count += cards[count] != NULL;
  }
  if (ok && count) return cards;
  free((void *)cards);
  return NULL;
}

char *card_title(const device_model *card) {
  return new_string("%s (%s, %d CUs%s)", card->arch, card->card, card->compute_units,
                    card->is_weak ? "; weakly calibrated" : "");
}
