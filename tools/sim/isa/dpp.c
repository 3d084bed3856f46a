#include "tools/sim/isa/dpp.h"

enum { ROW = 16 };

// NO_LANE where the pattern reaches outside its row or the wave.
static int source_lane(dpp_kind kind, int argument, int lane) {
  int column = lane % ROW, row_start = lane - column;
  switch (kind) {
  case DPP_QUAD_PERM:
    return (lane & ~3) + (argument >> lane % 4 * 2 & 3);
  case DPP_ROW_SHL:
    return column + argument < ROW ? lane + argument : NO_LANE;
  case DPP_ROW_SHR:
    return column >= argument ? lane - argument : NO_LANE;
  case DPP_ROW_ROR:
    return row_start + (column + ROW - argument) % ROW;
  case DPP_WAVE_SHL:
    return lane + 1 < LANES ? lane + 1 : NO_LANE;
  case DPP_WAVE_SHR:
    return lane ? lane - 1 : NO_LANE;
  case DPP_WAVE_ROL:
    return (lane + 1) % LANES;
  case DPP_WAVE_ROR:
    return (lane + LANES - 1) % LANES;
  case DPP_ROW_MIRROR:
    return lane ^ 15;
  case DPP_ROW_HALF_MIRROR:
    return lane ^ 7;
  case DPP_ROW_BCAST:
    if (lane <= argument) return NO_LANE;
    return argument == 15 ? row_start - 1 : 31;
  case DPP_ROW_SHARE:
    return row_start + argument;
  case DPP_ROW_XMASK:
    return lane ^ argument;
  case DPP_EIGHT:
    return (lane & ~7) + (argument >> lane % 8 * 3 & 7);
  }
  return NO_LANE;
}

uint64_t dpp_move(const wave *w, const instruction *in, const operand *source, uint32_t *to) {
  dpp_kind kind = (dpp_kind)(in->value[WITH_DPP] / DPP_ARGUMENTS);
  uint64_t active = in->value[WITH_FETCH_INACTIVE] ? w->all_lanes : active_lanes(w), writable = 0;
  for (int lane = 0; lane < in->family->lanes; lane++) {
    int from = source_lane(kind, in->value[WITH_DPP] % DPP_ARGUMENTS, lane);
    bool valid = from >= 0 && active >> from & 1;
    uint64_t value = valid ? read_lane(w, source, from) : 0;
    to[lane] = (uint32_t)value;
    to[LANES + lane] = (uint32_t)(value >> 32);
    if ((valid || has_modifier(in, WITH_BOUND_CTRL)) &&
        in->value[WITH_ROW_MASK] >> lane / ROW & 1 && in->value[WITH_BANK_MASK] >> lane / 4 % 4 & 1)
      writable |= 1ull << lane;
  }
  return kind == DPP_EIGHT ? w->all_lanes : writable; // it has no masks, and always writes
}
