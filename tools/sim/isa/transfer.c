#include "tools/sim/isa/transfer.h"

#include <math.h>

#include "tools/sim/isa/bits.h"

bool transfer_arrange(instruction *in, const int *order, int count) {
  if (in->operand_count != count) return false;
  operand arranged[MAX_OPERANDS] = {{0}};
  for (int i = 0; i < count; i++)
    arranged[order[i]] = in->operands[i];
  memcpy(in->operands, arranged, sizeof arranged);
  in->operand_count = SLOT_COUNT;
  in->result_is_late = true;
  return true;
}

static uint64_t float_update(transfer_form form, uint32_t bytes, uint64_t old, uint64_t data) {
  double a = bytes == 8 ? double_of_bits(old) : float_of_bits((uint32_t)old);
  double b = bytes == 8 ? double_of_bits(data) : float_of_bits((uint32_t)data);
  double result = form == ATOMIC_ADD_FLOAT   ? a + b
                  : form == ATOMIC_MIN_FLOAT ? fmin(a, b)
                                             : fmax(a, b);
  return bytes == 8 ? bits_of_double(result) : bits_of_float((float)result);
}

static uint32_t sum_of_halves(transfer_form form, uint32_t a, uint32_t b) {
  return form == ATOMIC_ADD_HALVES ? half_of_double((double)float_of_half(a) + float_of_half(b))
                                   : bf16_of_float(float_of_bf16(a) + float_of_bf16(b));
}

static uint64_t updated(transfer_form form, uint32_t bytes, uint64_t old, uint64_t data,
                        uint64_t expected) {
  bool signed_less = sign_extended(data, 8 * bytes) < sign_extended(old, 8 * bytes);
  switch (form) {
  case ATOMIC_SWAP:
    return data;
  case ATOMIC_COMPARE_SWAP:
    return old == expected ? data : old;
  case ATOMIC_ADD:
    return old + data;
  case ATOMIC_SUB:
    return old - data;
  case ATOMIC_MIN_SIGNED:
    return signed_less ? data : old;
  case ATOMIC_MAX_SIGNED:
    return signed_less ? old : data;
  case ATOMIC_MIN:
    return LESSER(old, data);
  case ATOMIC_MAX:
    return GREATER(old, data);
  case ATOMIC_AND:
    return old & data;
  case ATOMIC_OR:
    return old | data;
  case ATOMIC_XOR:
    return old ^ data;
  case ATOMIC_INCREMENT:
    return old >= data ? 0 : old + 1;
  case ATOMIC_DECREMENT:
    return !old || old > data ? data : old - 1;
  case ATOMIC_ADD_HALVES:
  case ATOMIC_ADD_BF16:
    return sum_of_halves(form, (uint32_t)old, (uint32_t)data) |
           sum_of_halves(form, (uint32_t)old >> 16, (uint32_t)data >> 16) << 16;
  default:
    return float_update(form, bytes, old, data);
  }
}

void transfer_return(wave *w, const instruction *in, int lane, uint64_t value) {
  const operand *result = &in->operands[SLOT_RESULT];
  if (result->kind == OPERAND_SCALAR)
    write_scalar(w, result, value);
  else
    for (int word = 0; word < result->count; word++, value >>= 32)
      w->v[result->first + word][lane] = (uint32_t)value;
}

void transfer_atomic(wave *w, const instruction *in, int lane, void *memory, uint64_t data,
                     uint64_t expected) {
  uint32_t bytes = transfer_bytes(in);
  if ((uintptr_t)memory % bytes)
    wave_fault(w, lane, SIM_ILLEGAL_ADDRESS, "misaligned atomic: it needs a multiple of %u", bytes);
  transfer_form form = transfer_form_of(in);
  uint64_t old = 0;
  uint32_t old_word = 0;
  while (bytes == 8
             ? !__atomic_compare_exchange_n((uint64_t *)memory, &old,
                                            updated(form, 8, old, data, expected), true,
                                            __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
             : !__atomic_compare_exchange_n((uint32_t *)memory, &old_word,
                                            (uint32_t)updated(form, 4, old_word, data, expected),
                                            true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
    continue;
  old |= old_word;
  transfer_return(w, in, lane, old);
}
