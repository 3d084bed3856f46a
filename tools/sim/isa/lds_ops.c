// The ds_ instructions that read and write LDS.
#include "tools/sim/checks/lds_history.h"
#include "tools/sim/checks/waits.h"
#include "tools/sim/isa/opcodes.h"
#include "tools/sim/isa/transfer.h"

// An opcode's `flags`: for read2 and write2, how many elements a unit of their offsets is.
enum { SINGLE = 0, PAIR = 1, PAIR_64 = 64 };

static int part_count(const instruction *in) {
  return in->opcode->flags ? 2 : 1;
}

static void find_addresses(const wave *w, const instruction *in, int part,
                           uint32_t addresses[restrict LANES]) {
  uint32_t unit = in->opcode->flags * transfer_bytes(in);
  uint32_t offset =
      unit ? (uint32_t)in->value[WITH_OFFSET0 + part] * unit : (uint32_t)in->value[WITH_OFFSET];
  const uint32_t *base = w->v[in->operands[SLOT_ADDRESS].first];
  for (int lane = 0; lane < LANES; lane++)
    addresses[lane] = base[lane] + offset;
}

static void count_cycles(wave *w, const instruction *in, lds_pattern pattern,
                         const uint32_t addresses[LANES]) {
  workgroup *group = w->group;
  if (group->profile)
    profile_lds(&group->profile[w->current], group->launch->object->target, pattern, addresses,
                active_lanes(w), transfer_bytes(in));
}

static void read_lds(wave *w, const instruction *in) {
  const operand *result = &in->operands[SLOT_RESULT];
  uint32_t bytes = transfer_bytes(in), addresses[2][LANES];
  int parts = part_count(in);
  waits_issue(w, QUEUE_LDS, result);
  for (int part = 0; part < parts; part++) // the result may replace the address
    find_addresses(w, in, part, addresses[part]);
  for (int part = 0; part < parts; part++) {
    FOR_EACH_LANE (lane, active_lanes(w))
      transfer_load(w, in, result->first + part * (int)bytes / 4, lane,
                    lds_touch(w, lane, addresses[part][lane], bytes, MEMORY_READ));
    count_cycles(w, in, parts > 1 ? LDS_PAIRED_READ : LDS_PLAIN_READ, addresses[part]);
  }
}

static void write_lds(wave *w, const instruction *in) {
  uint32_t bytes = transfer_bytes(in), addresses[LANES];
  waits_issue(w, QUEUE_LDS, &in->operands[SLOT_RESULT]);
  for (int part = 0; part < part_count(in); part++) {
    int first = in->operands[part ? SLOT_EXTRA : SLOT_DATA].first;
    find_addresses(w, in, part, addresses);
    FOR_EACH_LANE (lane, active_lanes(w))
      transfer_store(w, in, first, lane, lds_touch(w, lane, addresses[lane], bytes, MEMORY_WRITE),
                     bytes);
    count_cycles(w, in, LDS_ANY_WRITE, addresses);
  }
}

static void update_lds(wave *w, const instruction *in) {
  uint32_t addresses[LANES];
  waits_issue(w, QUEUE_LDS, &in->operands[SLOT_RESULT]);
  find_addresses(w, in, 0, addresses);
  FOR_EACH_LANE (lane, active_lanes(w))
    transfer_atomic(w, in, lane,
                    lds_touch(w, lane, addresses[lane], transfer_bytes(in), MEMORY_ATOMIC),
                    read_lane(w, &in->operands[SLOT_DATA], lane),
                    read_lane(w, &in->operands[SLOT_EXTRA], lane));
  count_cycles(w, in, LDS_ANY_WRITE, addresses);
}

// Each lane addresses n elements, 64 bits in all. In each 16 lanes, element j of lane l comes from
// element l % n of lane (16j + l) / n.
INLINE void read_transposed(wave *w, const instruction *in, int bits) {
  const int count = 64 / bits;
  uint32_t addresses[LANES];
  uint64_t elements[LANES];
  wave_require_all_lanes(w, "a transposing read");
  waits_issue(w, QUEUE_LDS, &in->operands[SLOT_RESULT]);
  find_addresses(w, in, 0, addresses);
  for (int lane = 0; lane < LANES; lane++) {
    if (addresses[lane] % 8)
      wave_fault(w, lane, SIM_ILLEGAL_ADDRESS,
                 "misaligned transposing read: %u is not a multiple of 8", addresses[lane]);
    memcpy(&elements[lane], lds_touch(w, lane, addresses[lane], 8, MEMORY_READ), 8);
  }
  for (int lane = 0; lane < LANES; lane++) {
    uint64_t gathered = 0;
    for (int j = 0; j < count; j++) {
      uint64_t from = elements[lane / 16 * 16 + (16 * j + lane % 16) / count];
      gathered |= (from >> lane % count * bits & ((1u << bits) - 1)) << j * bits;
    }
    transfer_load(w, in, in->operands[SLOT_RESULT].first, lane, &gathered);
  }
  count_cycles(w, in, LDS_PLAIN_READ, addresses);
}

#define TRANSPOSING_READ(bits)                                                                     \
  static void read_transposed_##bits(wave *w, const instruction *in) {                             \
    read_transposed(w, in, bits);                                                                  \
  }
TRANSPOSING_READ(16)
TRANSPOSING_READ(8)
TRANSPOSING_READ(4)

static bool prepare_read(instruction *in) {
  return ARRANGE(in, SLOT_RESULT, SLOT_ADDRESS);
}

static bool prepare_write(instruction *in) {
  return ARRANGE(in, SLOT_ADDRESS, SLOT_DATA) || ARRANGE(in, SLOT_ADDRESS, SLOT_DATA, SLOT_EXTRA);
}

// ds_cmpst names the expected value first, and RDNA's ds_cmpstore last.
static bool prepare_update(instruction *in) {
  if (strstr(in->opcode->name, "cmpstore"))
    return ARRANGE(in, SLOT_ADDRESS, SLOT_DATA, SLOT_EXTRA) ||
           ARRANGE(in, SLOT_RESULT, SLOT_ADDRESS, SLOT_DATA, SLOT_EXTRA);
  if (transfer_form_of(in) == ATOMIC_COMPARE_SWAP)
    return ARRANGE(in, SLOT_ADDRESS, SLOT_EXTRA, SLOT_DATA) ||
           ARRANGE(in, SLOT_RESULT, SLOT_ADDRESS, SLOT_EXTRA, SLOT_DATA);
  return ARRANGE(in, SLOT_ADDRESS, SLOT_DATA) || ARRANGE(in, SLOT_RESULT, SLOT_ADDRESS, SLOT_DATA);
}

#define ROW(name, verb, bytes, form)                                                               \
  {name, verb##_lds, prepare_##verb, ACCEPT(OFFSET), .variant = TRANSFER(bytes, form)}
#define PAIRED(name, verb, bytes, unit)                                                            \
  {name,                                                                                           \
   verb##_lds,                                                                                     \
   prepare_##verb,                                                                                 \
   ACCEPT(OFFSET0) | ACCEPT(OFFSET1),                                                              \
   .flags = (unit),                                                                                \
   .variant = TRANSFER(bytes, FORM_PLAIN)}
#define TRANSPOSED(bits)                                                                           \
  {"ds_read_b64_tr_b" #bits, read_transposed_##bits, prepare_read, ACCEPT(OFFSET),                 \
   .variant = TRANSFER(8, FORM_PLAIN)}
#define WORDS(verb)                                                                                \
  ROW("ds_" #verb "_b32", verb, 4, FORM_PLAIN), ROW("ds_" #verb "_b64", verb, 8, FORM_PLAIN),      \
      ROW("ds_" #verb "_b96", verb, 12, FORM_PLAIN),                                               \
      ROW("ds_" #verb "_b128", verb, 16, FORM_PLAIN), PAIRED("ds_" #verb "2_b32", verb, 4, PAIR),  \
      PAIRED("ds_" #verb "2_b64", verb, 8, PAIR),                                                  \
      PAIRED("ds_" #verb "2st64_b32", verb, 4, PAIR_64),                                           \
      PAIRED("ds_" #verb "2st64_b64", verb, 8, PAIR_64)
#define ATOMIC(name, type, bytes, form)                                                            \
  ROW("ds_" name "_" type, update, bytes, form), ROW("ds_" name "_rtn_" type, update, bytes, form)
#define ATOMICS(name, letter, form)                                                                \
  ATOMIC(name, letter "32", 4, form), ATOMIC(name, letter "64", 8, form)

static const opcode rows[] = {
    WORDS(read),
    WORDS(write),
    ROW("ds_read_u8", read, 1, FORM_PLAIN),
    ROW("ds_read_i8", read, 1, FORM_SIGNED),
    ROW("ds_read_u16", read, 2, FORM_PLAIN),
    ROW("ds_read_i16", read, 2, FORM_SIGNED),
    ROW("ds_read_u8_d16", read, 1, FORM_LOW),
    ROW("ds_read_i8_d16", read, 1, FORM_LOW | FORM_SIGNED),
    ROW("ds_read_u16_d16", read, 2, FORM_LOW),
    ROW("ds_read_u8_d16_hi", read, 1, FORM_HIGH),
    ROW("ds_read_i8_d16_hi", read, 1, FORM_HIGH | FORM_SIGNED),
    ROW("ds_read_u16_d16_hi", read, 2, FORM_HIGH),
    ROW("ds_write_b8", write, 1, FORM_PLAIN),
    ROW("ds_write_b16", write, 2, FORM_PLAIN),
    ROW("ds_write_b8_d16_hi", write, 1, FORM_HIGH),
    ROW("ds_write_b16_d16_hi", write, 2, FORM_HIGH),
    TRANSPOSED(16),
    TRANSPOSED(8),
    TRANSPOSED(4),
    ATOMICS("add", "u", ATOMIC_ADD),
    ATOMICS("sub", "u", ATOMIC_SUB),
    ATOMICS("inc", "u", ATOMIC_INCREMENT),
    ATOMICS("dec", "u", ATOMIC_DECREMENT),
    ATOMICS("min", "i", ATOMIC_MIN_SIGNED),
    ATOMICS("max", "i", ATOMIC_MAX_SIGNED),
    ATOMICS("min", "u", ATOMIC_MIN),
    ATOMICS("max", "u", ATOMIC_MAX),
    ATOMICS("and", "b", ATOMIC_AND),
    ATOMICS("or", "b", ATOMIC_OR),
    ATOMICS("xor", "b", ATOMIC_XOR),
    ATOMICS("cmpst", "b", ATOMIC_COMPARE_SWAP),
    ATOMICS("cmpstore", "b", ATOMIC_COMPARE_SWAP),
    ATOMICS("add", "f", ATOMIC_ADD_FLOAT),
    ATOMICS("min", "f", ATOMIC_MIN_FLOAT),
    ATOMICS("max", "f", ATOMIC_MAX_FLOAT),
    ATOMIC("pk_add", "f16", 4, ATOMIC_ADD_HALVES),
    ATOMIC("pk_add", "bf16", 4, ATOMIC_ADD_BF16),
    ROW("ds_wrxchg_rtn_b32", update, 4, ATOMIC_SWAP),
    ROW("ds_wrxchg_rtn_b64", update, 8, ATOMIC_SWAP),
};
OPCODE_TABLE(lds_opcodes, rows);
