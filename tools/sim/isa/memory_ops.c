// Buffer, global, flat, scratch and scalar memory instructions.
#include <inttypes.h>

#include "tools/sim/checks/waits.h"
#include "tools/sim/isa/addressing.h"
#include "tools/sim/isa/bits.h"
#include "tools/sim/isa/opcodes.h"
#include "tools/sim/isa/transfer.h"

// Returns the lanes that touch memory.
static uint64_t begin(wave *w, const instruction *in, lane_addresses *lanes) {
  const operand *result = &in->operands[SLOT_RESULT];
  addressing_resolve(w, in, lanes);
  // A flat instruction raises both counters, but lowers at once the one that it has no use for.
  if (lanes->lds) waits_issue(w, QUEUE_LDS, result);
  bool counted = result->count || !in->family->counts_stores_apart;
  if (counted && (!lanes->lds || lanes->global || lanes->scratch))
    waits_issue(w, QUEUE_VECTOR, result);
  if (w->group->profile)
    profile_global(&w->group->profile[w->current], lanes->address, lanes->size, lanes->global);
  return lanes->global | lanes->lds | lanes->scratch;
}

typedef struct lane_bytes {
  unsigned char byte[16];
} lane_bytes;

// What lies past the end of a buffer reads as zero.
INLINE const void *fetch(wave *w, const instruction *in, const lane_addresses *lanes, int lane,
                         lane_bytes *spare) {
  uint32_t size = lanes->size[lane];
  const void *from = size ? addressing_touch(w, lanes, lane, MEMORY_READ) : NULL;
  if (size == transfer_bytes(in)) return from;
  *spare = (lane_bytes){{0}};
  if (size) memcpy(spare, from, size);
  return spare;
}

// Lane l writes at M0 + offset + l * pitch. Bytes and halves become words, and three words take
// the room of four.
static void load_to_lds(wave *w, const instruction *in) {
  lane_addresses lanes;
  lane_bytes spare;
  uint32_t bytes = transfer_bytes(in), written = bytes < 4 ? 4 : bytes, pitch = bytes > 4 ? 16 : 4;
  uint32_t base = w->s[SGPR_M0] + (uint32_t)in->value[WITH_OFFSET];
  begin(w, in, &lanes);
  FOR_EACH_LANE (lane, active_lanes(w)) {
    const unsigned char *from = fetch(w, in, &lanes, lane, &spare);
    unsigned char *to =
        lds_touch(w, lane, base + (uint32_t)lane * pitch, written, MEMORY_DIRECT_WRITE);
    memset(to, transfer_form_of(in) & FORM_SIGNED && from[bytes - 1] & 0x80 ? 0xff : 0, 4);
    memcpy(to, from, bytes);
  }
}

static void load(wave *w, const instruction *in) {
  if (has_modifier(in, WITH_LDS)) {
    load_to_lds(w, in);
    return;
  }
  lane_addresses lanes;
  lane_bytes spare;
  begin(w, in, &lanes);
  FOR_EACH_LANE (lane, active_lanes(w))
    transfer_load(w, in, in->operands[SLOT_RESULT].first, lane, fetch(w, in, &lanes, lane, &spare));
}

static void store(wave *w, const instruction *in) {
  lane_addresses lanes;
  FOR_EACH_LANE (lane, begin(w, in, &lanes))
    transfer_store(w, in, in->operands[SLOT_DATA].first, lane,
                   addressing_touch(w, &lanes, lane, MEMORY_WRITE), lanes.size[lane]);
}

// A compare-and-swap has the expected value behind the new one.
static void split_data(const instruction *in, operand *data, operand *expected) {
  *data = in->operands[SLOT_DATA];
  data->count = (uint8_t)(transfer_bytes(in) / 4);
  *expected = *data;
  if (transfer_form_of(in) == ATOMIC_COMPARE_SWAP) expected->first += data->count;
}

static void update(wave *w, const instruction *in) {
  lane_addresses lanes;
  const operand *result = &in->operands[SLOT_RESULT];
  operand data, expected;
  split_data(in, &data, &expected);
  begin(w, in, &lanes);
  if (result->count && lanes.global) w->group->synchronized = true;
  FOR_EACH_LANE (lane, active_lanes(w)) {
    if (lanes.size[lane] == transfer_bytes(in))
      transfer_atomic(w, in, lane, addressing_touch(w, &lanes, lane, MEMORY_ATOMIC),
                      read_lane(w, &data, lane), read_lane(w, &expected, lane));
    else
      transfer_return(w, in, lane, 0);
  }
}

// Gives the instruction its ticket, and returns where its bytes are.
static void *begin_scalar(wave *w, const instruction *in, memory_use use) {
  uint64_t address = read_scalar(w, &in->operands[SLOT_BASE]) +
                     read_scalar(w, &in->operands[SLOT_EXTRA]) + (uint64_t)in->value[WITH_OFFSET];
  uint32_t size = transfer_bytes(in);
  if (address % (size < 4 ? size : 4))
    wave_fault(w, NO_LANE, SIM_ILLEGAL_ADDRESS,
               "misaligned scalar %s: hardware would ignore the low bits of 0x%" PRIx64,
               use == MEMORY_READ ? "load" : "store", address);
  waits_issue(w, QUEUE_SCALAR, &in->operands[SLOT_RESULT]);
  return addressing_touch_global(w, NO_LANE, address, size, use);
}

static void load_scalar(wave *w, const instruction *in) {
  const void *from = begin_scalar(w, in, MEMORY_READ);
  uint32_t size = transfer_bytes(in), *to = &w->s[in->operands[SLOT_RESULT].first - FIRST_SGPR];
  *to = 0;
  memcpy(to, from, size);
  if (transfer_form_of(in) & FORM_SIGNED) *to = (uint32_t)sign_extended(*to, 8 * size);
}

static void store_scalar(wave *w, const instruction *in) {
  memcpy(begin_scalar(w, in, MEMORY_WRITE), &w->s[in->operands[SLOT_DATA].first - FIRST_SGPR],
         transfer_bytes(in));
}

static void update_scalar(wave *w, const instruction *in) {
  operand data, expected;
  split_data(in, &data, &expected);
  if (in->operands[SLOT_RESULT].count) w->group->synchronized = true;
  transfer_atomic(w, in, NO_LANE, begin_scalar(w, in, MEMORY_ATOMIC), read_scalar(w, &data),
                  read_scalar(w, &expected));
}

// An atomic's result replaces its data.
static void return_in_place(instruction *in) {
  in->operands[SLOT_RESULT] = in->operands[SLOT_DATA];
  in->operands[SLOT_RESULT].count = (uint8_t)(transfer_bytes(in) / 4);
}

static bool prepare_scalar_store(instruction *in) {
  if (!ARRANGE(in, SLOT_DATA, SLOT_BASE, SLOT_EXTRA)) return false;
  if (transfer_form_of(in) != FORM_PLAIN && has_modifier(in, WITH_RETURN)) return_in_place(in);
  return in->operands[SLOT_DATA].kind == OPERAND_SCALAR;
}

static bool prepare_scalar(instruction *in) {
  return ARRANGE(in, SLOT_RESULT, SLOT_BASE, SLOT_EXTRA) &&
         in->operands[SLOT_RESULT].kind == OPERAND_SCALAR;
}

static bool arrange_buffer(instruction *in, int first_slot) {
  bool arranged = has_modifier(in, WITH_LDS)
                      ? ARRANGE(in, SLOT_ADDRESS, SLOT_BASE, SLOT_EXTRA)
                      : ARRANGE(in, first_slot, SLOT_ADDRESS, SLOT_BASE, SLOT_EXTRA);
  return arranged && in->operands[SLOT_BASE].kind == OPERAND_SCALAR &&
         in->operands[SLOT_BASE].count == 4;
}

static bool prepare_load(instruction *in) {
  if (in->opcode->flags == MODE_BUFFER) return arrange_buffer(in, SLOT_RESULT);
  if (in->opcode->flags == MODE_FLAT) return ARRANGE(in, SLOT_RESULT, SLOT_ADDRESS);
  return has_modifier(in, WITH_LDS) ? ARRANGE(in, SLOT_ADDRESS, SLOT_BASE)
                                    : ARRANGE(in, SLOT_RESULT, SLOT_ADDRESS, SLOT_BASE);
}

static bool prepare_load_to_lds(instruction *in) {
  in->modifiers |= ACCEPT(LDS);
  return prepare_load(in);
}

static bool prepare_store(instruction *in) {
  if (in->opcode->flags == MODE_BUFFER) return arrange_buffer(in, SLOT_DATA);
  if (in->opcode->flags == MODE_FLAT) return ARRANGE(in, SLOT_ADDRESS, SLOT_DATA);
  return ARRANGE(in, SLOT_ADDRESS, SLOT_DATA, SLOT_BASE);
}

static bool prepare_update(instruction *in) {
  if (!has_modifier(in, WITH_RETURN)) return prepare_store(in);
  if (in->opcode->flags == MODE_FLAT) return ARRANGE(in, SLOT_RESULT, SLOT_ADDRESS, SLOT_DATA);
  if (in->opcode->flags == MODE_GLOBAL)
    return ARRANGE(in, SLOT_RESULT, SLOT_ADDRESS, SLOT_DATA, SLOT_BASE);
  if (!arrange_buffer(in, SLOT_DATA)) return false;
  return_in_place(in);
  return true;
}

// clang-format off
#define MODIFIERS                                                                                  \
  (ACCEPT(OFFSET) | ACCEPT(OFFEN) | ACCEPT(IDXEN) | ACCEPT(RETURN) | ACCEPT(CACHE) | ACCEPT(SCOPE))
#define ROW(name, verb, prepare, modifiers, mode, bytes, form)                                     \
  {name, verb, prepare, modifiers, .flags = MODE_##mode, .variant = TRANSFER(bytes, form)},
#define LOAD(prefix, mode, name, bytes, form)                                                      \
  ROW(prefix "_load_" name, load, prepare_load, MODIFIERS | ACCEPT(LDS), mode, bytes, form)
#define STORE(prefix, mode, name, bytes, form)                                                     \
  ROW(prefix "_store_" name, store, prepare_store, MODIFIERS, mode, bytes, form)
#define ATOMIC(prefix, mode, name, bytes, form)                                                    \
  ROW(prefix "_atomic_" name, update, prepare_update, MODIFIERS, mode, bytes, ATOMIC_##form)
#define LOAD_TO_LDS(prefix, mode, name, bytes, form)                                               \
  ROW(prefix "_load_lds_" name, load, prepare_load_to_lds, MODIFIERS, mode, bytes, form)

#define WORDS(X, ...)                                                                              \
  X(__VA_ARGS__, "dword", 4, FORM_PLAIN)                                                           \
  X(__VA_ARGS__, "dwordx3", 12, FORM_PLAIN)                                                        \
  X(__VA_ARGS__, "dwordx4", 16, FORM_PLAIN)
#define LOADS_THAT_CAN_BE_DIRECT(X, ...)                                                           \
  WORDS(X, __VA_ARGS__)                                                                            \
  X(__VA_ARGS__, "ubyte", 1, FORM_PLAIN)                                                           \
  X(__VA_ARGS__, "sbyte", 1, FORM_SIGNED)                                                          \
  X(__VA_ARGS__, "ushort", 2, FORM_PLAIN)                                                          \
  X(__VA_ARGS__, "sshort", 2, FORM_SIGNED)
#define LOADS_AND_STORES(...)                                                                      \
  LOADS_THAT_CAN_BE_DIRECT(LOAD, __VA_ARGS__)                                                      \
  LOAD(__VA_ARGS__, "dwordx2", 8, FORM_PLAIN)                                                      \
  LOAD(__VA_ARGS__, "ubyte_d16", 1, FORM_LOW)                                                      \
  LOAD(__VA_ARGS__, "sbyte_d16", 1, FORM_LOW | FORM_SIGNED)                                        \
  LOAD(__VA_ARGS__, "short_d16", 2, FORM_LOW)                                                      \
  LOAD(__VA_ARGS__, "ubyte_d16_hi", 1, FORM_HIGH)                                                  \
  LOAD(__VA_ARGS__, "sbyte_d16_hi", 1, FORM_HIGH | FORM_SIGNED)                                    \
  LOAD(__VA_ARGS__, "short_d16_hi", 2, FORM_HIGH)                                                  \
  WORDS(STORE, __VA_ARGS__)                                                                        \
  STORE(__VA_ARGS__, "dwordx2", 8, FORM_PLAIN)                                                     \
  STORE(__VA_ARGS__, "byte", 1, FORM_PLAIN)                                                        \
  STORE(__VA_ARGS__, "short", 2, FORM_PLAIN)                                                       \
  STORE(__VA_ARGS__, "byte_d16_hi", 1, FORM_HIGH)                                                  \
  STORE(__VA_ARGS__, "short_d16_hi", 2, FORM_HIGH)
#define BOTH_WIDTHS(X, prefix, mode, name, form)                                                   \
  X(prefix, mode, name, 4, form) X(prefix, mode, name "_x2", 8, form)
#define INTEGER_ATOMICS(...)                                                                       \
  BOTH_WIDTHS(__VA_ARGS__, "swap", SWAP)                                                           \
  BOTH_WIDTHS(__VA_ARGS__, "cmpswap", COMPARE_SWAP)                                                \
  BOTH_WIDTHS(__VA_ARGS__, "add", ADD)                                                             \
  BOTH_WIDTHS(__VA_ARGS__, "sub", SUB)                                                             \
  BOTH_WIDTHS(__VA_ARGS__, "smin", MIN_SIGNED)                                                     \
  BOTH_WIDTHS(__VA_ARGS__, "smax", MAX_SIGNED)                                                     \
  BOTH_WIDTHS(__VA_ARGS__, "umin", MIN)                                                            \
  BOTH_WIDTHS(__VA_ARGS__, "umax", MAX)                                                            \
  BOTH_WIDTHS(__VA_ARGS__, "and", AND)                                                             \
  BOTH_WIDTHS(__VA_ARGS__, "or", OR)                                                               \
  BOTH_WIDTHS(__VA_ARGS__, "xor", XOR)                                                             \
  BOTH_WIDTHS(__VA_ARGS__, "inc", INCREMENT)                                                       \
  BOTH_WIDTHS(__VA_ARGS__, "dec", DECREMENT)
#define ATOMICS(...)                                                                               \
  INTEGER_ATOMICS(ATOMIC, __VA_ARGS__)                                                             \
  ATOMIC(__VA_ARGS__, "add_f32", 4, ADD_FLOAT)                                                     \
  ATOMIC(__VA_ARGS__, "add_f64", 8, ADD_FLOAT)                                                     \
  ATOMIC(__VA_ARGS__, "min_f32", 4, MIN_FLOAT)                                                     \
  ATOMIC(__VA_ARGS__, "max_f32", 4, MAX_FLOAT)                                                     \
  ATOMIC(__VA_ARGS__, "min_f64", 8, MIN_FLOAT)                                                     \
  ATOMIC(__VA_ARGS__, "max_f64", 8, MAX_FLOAT)                                                     \
  ATOMIC(__VA_ARGS__, "pk_add_f16", 4, ADD_HALVES)                                                 \
  ATOMIC(__VA_ARGS__, "pk_add_bf16", 4, ADD_BF16)
#define SCALAR_LOAD(prefix, name, bytes, form)                                                     \
  {prefix name, load_scalar, prepare_scalar, MODIFIERS, .variant = TRANSFER(bytes, form)},
#define SCALAR_STORE(name, bytes)                                                                  \
  ROW("s_store_" name, store_scalar, prepare_scalar_store, MODIFIERS, GLOBAL, bytes, FORM_PLAIN)
#define SCALAR_ATOMIC(prefix, mode, name, bytes, form)                                             \
  ROW(prefix "_atomic_" name, update_scalar, prepare_scalar_store, MODIFIERS, mode, bytes,         \
      ATOMIC_##form)

static const opcode rows[] = {
    LOADS_AND_STORES("buffer", BUFFER) ATOMICS("buffer", BUFFER)
    LOADS_AND_STORES("global", GLOBAL) ATOMICS("global", GLOBAL)
    LOADS_AND_STORES("flat", FLAT) ATOMICS("flat", FLAT)
    LOADS_AND_STORES("scratch", SCRATCH)
    LOADS_THAT_CAN_BE_DIRECT(LOAD_TO_LDS, "global", GLOBAL)
    LOADS_THAT_CAN_BE_DIRECT(SCALAR_LOAD, "s_load_")
    SCALAR_LOAD("s_load_", "dwordx2", 8, FORM_PLAIN)
    SCALAR_LOAD("s_load_", "dwordx8", 32, FORM_PLAIN)
    SCALAR_LOAD("s_load_", "dwordx16", 64, FORM_PLAIN)
    SCALAR_STORE("dword", 4) SCALAR_STORE("dwordx2", 8) SCALAR_STORE("dwordx4", 16)
    INTEGER_ATOMICS(SCALAR_ATOMIC, "s", GLOBAL)
};
// clang-format on
OPCODE_TABLE(memory_opcodes, rows);
