// What a load, a store or an atomic does with one lane's bytes, in any kind of memory.
#ifndef SIM_TRANSFER_H
#define SIM_TRANSFER_H

#include "tools/sim/state/wave.h"

// Where `prepare` puts a memory instruction's operands, whatever their order in the text.
enum { SLOT_RESULT, SLOT_ADDRESS, SLOT_DATA, SLOT_BASE, SLOT_EXTRA, SLOT_COUNT };

// `order` names the slot of each operand of the text. False if their number differs.
bool transfer_arrange(instruction *in, const int *order, int count);
#define ARRANGE(in, ...)                                                                           \
  transfer_arrange(in, (const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}) / sizeof(int))

typedef enum transfer_form {
  FORM_PLAIN = 0,
  // Bits, for bytes and halves.
  FORM_SIGNED = 1,
  FORM_LOW = 2, // d16: the value is the register's low half
  FORM_HIGH = 4,
  // Atomics.
  ATOMIC_SWAP = 8,
  ATOMIC_COMPARE_SWAP,
  ATOMIC_ADD,
  ATOMIC_SUB,
  ATOMIC_MIN_SIGNED,
  ATOMIC_MAX_SIGNED,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_INCREMENT,
  ATOMIC_DECREMENT,
  ATOMIC_ADD_FLOAT,
  ATOMIC_MIN_FLOAT,
  ATOMIC_MAX_FLOAT,
  ATOMIC_ADD_HALVES,
  ATOMIC_ADD_BF16
} transfer_form;

// An opcode's `variant`.
#define TRANSFER(bytes, form) ((bytes) << 8 | (form))
INLINE uint32_t transfer_bytes(const instruction *in) {
  return in->opcode->variant >> 8 & 0xff;
}
INLINE transfer_form transfer_form_of(const instruction *in) {
  return in->opcode->variant & 0xff;
}

// `first` is the first of the lane's registers.
INLINE void transfer_load(wave *w, const instruction *in, int first, int lane, const void *from) {
  uint32_t bytes = transfer_bytes(in);
  const unsigned char *source = from;
  for (uint32_t word = 0; word < bytes / 4; word++, source += 4)
    memcpy(&w->v[first + word][lane], source, 4);
  if (bytes >= 4) return;
  transfer_form form = transfer_form_of(in);
  uint32_t value = bytes == 1 ? source[0] : source[0] | (uint32_t)source[1] << 8;
  if (form & FORM_SIGNED) value = (uint32_t)(bytes == 1 ? (int8_t)value : (int16_t)value);
  uint32_t old = w->group->launch->object->d16_keeps_other_half ? w->v[first][lane] : 0;
  if (form & FORM_LOW) value = (old & 0xffff0000) | (value & 0xffff);
  if (form & FORM_HIGH) value = value << 16 | (old & 0xffff);
  w->v[first][lane] = value;
}

// Stores the first `bytes` of what the instruction has for the lane.
INLINE void transfer_store(const wave *w, const instruction *in, int first, int lane, void *to,
                           uint32_t bytes) {
  unsigned char *destination = to;
  for (uint32_t word = 0; word < bytes / 4; word++, destination += 4)
    memcpy(destination, &w->v[first + word][lane], 4);
  uint32_t value = w->v[first][lane] >> (transfer_form_of(in) & FORM_HIGH ? 16 : 0);
  for (uint32_t byte = 0; byte < bytes % 4; byte++)
    destination[byte] = (unsigned char)(value >> 8 * byte);
}

// Gives an atomic's result to the lane, if the instruction asks for one.
void transfer_return(wave *w, const instruction *in, int lane, uint64_t value);
// Updates `memory`, atomically on the host too, and gives the old value to transfer_return.
void transfer_atomic(wave *w, const instruction *in, int lane, void *memory, uint64_t data,
                     uint64_t expected);

#endif
