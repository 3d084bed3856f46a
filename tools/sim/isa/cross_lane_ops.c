// Moves between lanes, and between registers in ways that are not lanewise.
#include <inttypes.h>

#include "tools/sim/checks/waits.h"
#include "tools/sim/isa/opcodes.h"

static int selected_lane(const wave *w, const instruction *in) {
  return (int)(read_scalar(w, &in->operands[2]) % (uint64_t)in->family->lanes);
}

static void read_one_lane(wave *w, const instruction *in) {
  write_scalar(w, &in->operands[0], read_lane(w, &in->operands[1], selected_lane(w, in)));
}

static void read_first_lane(wave *w, const instruction *in) {
  int lane = active_lanes(w) ? __builtin_ctzll(active_lanes(w)) : 0;
  write_scalar(w, &in->operands[0], read_lane(w, &in->operands[1], lane));
}

static void write_one_lane(wave *w, const instruction *in) {
  w->v[in->operands[0].first][selected_lane(w, in)] = (uint32_t)read_scalar(w, &in->operands[1]);
}

// With a distance, lanes of the first register that have that bit set trade places with those of
// the second that have it clear.
static void swap_registers(wave *w, const instruction *in) {
  int distance = (int)in->opcode->variant;
  uint32_t *first = w->v[in->operands[0].first], *second = w->v[in->operands[1].first];
  if (distance && active_lanes(w) != w->all_lanes)
    wave_fault(w, __builtin_ctzll(~active_lanes(w)), SIM_NOT_SUPPORTED,
               "a lane swap with inactive lanes is not simulated");
  FOR_EACH_LANE (lane, active_lanes(w)) {
    if (lane & distance) continue;
    uint32_t moved = first[lane + distance];
    first[lane + distance] = second[lane];
    second[lane] = moved;
  }
}

static void swap_halves(wave *w, const instruction *in) {
  uint32_t *first = w->v[in->operands[0].first], *second = w->v[in->operands[1].first];
  int first_shift = 16 * in->operands[0].high, second_shift = 16 * in->operands[1].high;
  FOR_EACH_LANE (lane, active_lanes(w)) {
    uint32_t difference = (first[lane] >> first_shift ^ second[lane] >> second_shift) & 0xffff;
    first[lane] ^= difference << first_shift;
    second[lane] ^= difference << second_shift;
  }
}

// Each lane picks one of its own row of 16, or of the other row: by four bits of two scalars, or
// by a vector. op_sel's bits stand for DPP's fi and bound_ctrl.
static void permute_rows(wave *w, const instruction *in) {
  uint32_t values[NARROW_LANES];
  memcpy(values, w->v[in->operands[1].first], sizeof values);
  uint64_t readable = in->value[WITH_OP_SEL] & 1 ? w->all_lanes : active_lanes(w);
  FOR_EACH_LANE (lane, active_lanes(w)) {
    uint64_t choice = in->operands[2].kind == OPERAND_VECTOR
                          ? read_lane(w, &in->operands[2], lane)
                          : read_scalar(w, &in->operands[2 + lane / 8 % 2]) >> lane % 8 * 4;
    uint32_t from = ((lane & 16) ^ in->opcode->variant) | (choice & 15);
    if (readable >> from & 1)
      w->v[in->operands[0].first][lane] = values[from];
    else if (in->value[WITH_OP_SEL] & 2)
      w->v[in->operands[0].first][lane] = 0;
  }
}

// M0 is added to the number of each register whose operand has a bit in the opcode's `variant`.
static void move_relative(wave *w, const instruction *in) {
  operand moved[2] = {in->operands[0], in->operands[1]};
  for (int i = 0; i < 2; i++) {
    if (!(in->opcode->variant >> i & 1)) continue;
    bool is_vector = moved[i].kind == OPERAND_VECTOR;
    uint64_t number = (uint64_t)moved[i].first % FIRST_SGPR + w->s[SGPR_M0];
    if (number + moved[i].count > (is_vector ? w->group->launch->kernel->vgprs : SGPR_VCC))
      wave_fault(w, NO_LANE, SIM_ILLEGAL_ADDRESS, "register index out of bounds: %c%" PRIu64,
                 is_vector ? 'v' : 's', number);
    moved[i].first += w->s[SGPR_M0];
    for (int word = 0; word < moved[i].count; word++)
      waits_check_register(w, moved[i].first + word);
  }
  if (moved[0].kind != OPERAND_VECTOR)
    write_scalar(w, &moved[0], read_scalar(w, &moved[1]));
  else
    FOR_EACH_LANE (lane, active_lanes(w))
      w->v[moved[0].first][lane] = (uint32_t)read_lane(w, &moved[1], lane);
}

// op_sel picks the word of the first source for the low half, and of the second for the high.
static void move_pair(wave *w, const instruction *in) {
  FOR_EACH_LANE (lane, active_lanes(w)) {
    uint32_t words[2];
    for (int half = 0; half < 2; half++)
      words[half] = (uint32_t)(read_lane(w, &in->operands[1 + half], lane) >>
                               32 * (in->value[WITH_OP_SEL] >> half & 1));
    for (int half = 0; half < 2; half++)
      w->v[in->operands[0].first + half][lane] = words[half];
  }
}

// The three below go through the LDS crossbar without touching LDS. Inactive lanes supply 0.
static void deliver(wave *w, const instruction *in, const uint32_t values[LANES]) {
  waits_issue(w, QUEUE_LDS, &in->operands[0]);
  FOR_EACH_LANE (lane, active_lanes(w))
    w->v[in->operands[0].first][lane] = values[lane];
}

static uint32_t value_of_lane(const wave *w, const operand *source, uint32_t lane) {
  return active_lanes(w) >> lane & 1 ? w->v[source->first][lane] : 0;
}

static uint32_t addressed_lane(const wave *w, const instruction *in, int lane) {
  return (w->v[in->operands[1].first][lane] + (uint32_t)in->value[WITH_OFFSET]) / 4 &
         (uint32_t)(in->family->lanes - 1);
}

static void gather_lanes(wave *w, const instruction *in) {
  uint32_t values[LANES] = {0};
  FOR_EACH_LANE (lane, active_lanes(w))
    values[lane] = value_of_lane(w, &in->operands[2], addressed_lane(w, in, lane));
  deliver(w, in, values);
}

static void scatter_lanes(wave *w, const instruction *in) {
  uint32_t values[LANES] = {0};
  FOR_EACH_LANE (lane, active_lanes(w))
    values[addressed_lane(w, in, lane)] = w->v[in->operands[2].first][lane];
  deliver(w, in, values);
}

enum { SWIZZLE_QUADS = 0x8000, SWIZZLE_ROTATE_OR_FFT = 0xc000 };

static void swizzle_lanes(wave *w, const instruction *in) {
  uint32_t pattern = (uint32_t)in->value[WITH_OFFSET], values[LANES];
  for (uint32_t lane = 0; lane < LANES; lane++) {
    uint32_t masked = (((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31;
    uint32_t from = pattern & SWIZZLE_QUADS ? (lane & ~3u) | (pattern >> lane % 4 * 2 & 3)
                                            : (lane & 32) | masked;
    values[lane] = value_of_lane(w, &in->operands[1], from);
  }
  deliver(w, in, values);
}

static bool arrives_late(instruction *in) {
  return in->result_is_late = true;
}

static bool prepare_swizzle(instruction *in) {
  return arrives_late(in) && in->value[WITH_OFFSET] < SWIZZLE_ROTATE_OR_FFT;
}

static const opcode rows[] = {
    {"v_readlane_b32", .execute = read_one_lane},
    {"v_readfirstlane_b32", .execute = read_first_lane},
    {"v_writelane_b32", .execute = write_one_lane},
    {"v_swap_b32", .execute = swap_registers},
    {"v_permlane16_swap_b32", swap_registers, .variant = 16},
    {"v_permlane32_swap_b32", swap_registers, .variant = 32},
    {"v_swap_b16", swap_halves, .accepts = ACCEPT(OP_SEL)},
    {"v_permlane16_b32", permute_rows, .accepts = ACCEPT(OP_SEL)},
    {"v_permlane16_var_b32", permute_rows, .accepts = ACCEPT(OP_SEL)},
    {"v_permlanex16_b32", permute_rows, .accepts = ACCEPT(OP_SEL), .variant = 16},
    {"v_permlanex16_var_b32", permute_rows, .accepts = ACCEPT(OP_SEL), .variant = 16},
    {"v_movreld_b32", move_relative, .variant = 1},
    {"v_movrels_b32", move_relative, .variant = 2},
    {"v_movrelsd_b32", move_relative, .variant = 3},
    {"s_movreld_b32", move_relative, .variant = 1},
    {"s_movreld_b64", move_relative, .variant = 1},
    {"s_movrels_b32", move_relative, .variant = 2},
    {"s_movrels_b64", move_relative, .variant = 2},
    {"v_pk_mov_b32", move_pair, .accepts = ACCEPT(OP_SEL) | ACCEPT(OP_SEL_HI)},
    {"ds_bpermute_b32", gather_lanes, arrives_late, .accepts = ACCEPT(OFFSET)},
    {"ds_permute_b32", scatter_lanes, arrives_late, .accepts = ACCEPT(OFFSET)},
    {"ds_swizzle_b32", swizzle_lanes, prepare_swizzle, .accepts = ACCEPT(OFFSET)},
};
OPCODE_TABLE(cross_lane_opcodes, rows);
