// What each instruction takes of its unit. docs/internals/prediction.md says which rates are
// published and which are assumed. None is fitted.
#include "tools/sim/timing/operations.h"

#include <stdlib.h>

#include "tools/sim/isa/transfer.h"

enum { QUARTER_RATE = 4 * TURN, TO_SCALAR_LATENCY = 16 };

// The prefixes end with NULL.
static bool starts_with_any(const char *name, const char *const *prefixes) {
  while (*prefixes && !starts_with(name, *prefixes))
    prefixes++;
  return *prefixes != NULL;
}
#define STARTS_WITH_ANY(name, ...) starts_with_any(name, (const char *const[]){__VA_ARGS__, NULL})

// Within a tile size, the types' depths make up for their rates. Only f32 and the deep 8-bit
// instructions take twice as long.
static void describe_matrix(const instruction *in, operation *op) {
  const char *name = in->opcode->name;
  const bool is_f32 = strstr(name, "x4_f32") || strstr(name, "x2_f32");
  const bool has_bytes = strstr(name, "f8f6f4") && (in->value[WITH_CBSZ] <= FORMAT_E5M2 ||
                                                    in->value[WITH_BLGP] <= FORMAT_E5M2);
  op->unit = UNIT_MATRIX;
  op->pipe = (strstr(name, "_32x32x") ? 32 : 16) * (is_f32 || has_bytes ? 2 : 1);
  op->is_exclusive = is_f32;
}

static void describe_vector(const instruction *in, const sim_target *target, operation *op) {
  const char *name = in->opcode->name;
  op->unit = UNIT_VECTOR;
  if (STARTS_WITH_ANY(name, "v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"))
    op->issue = target->minor >= 5 ? QUARTER_RATE / 2 : QUARTER_RATE;
  op->pipe = op->issue;
  op->is_exclusive = (starts_with(name, "v_pk_") && strstr(name, "_f32")) ||
                     STARTS_WITH_ANY(name, "v_dot", "v_cvt_pk_fp8", "v_cvt_pk_bf8");
  if (in->operands[0].kind != OPERAND_SCALAR) return;
  op->result = in->operands[0].first;
  op->latency = TO_SCALAR_LATENCY;
}

// A SIMD sends LDS an address or a word of data for all its lanes in one turn.
static void describe_lds(const instruction *in, operation *op) {
  const bool exchanges = strstr(in->opcode->name, "permute") || strstr(in->opcode->name, "swizzle");
  const int words = exchanges ? 1 : in->operands[SLOT_DATA].count + in->operands[SLOT_EXTRA].count;
  op->unit = UNIT_LDS;
  op->pipe = exchanges ? 4 : 2;
  op->bus = (uint16_t)(TURN * (1 + words));
}

// L1 takes 64 bytes a cycle, and at most 16 lanes' addresses.
static void describe_vector_memory(const instruction *in, operation *op) {
  const char *name = in->opcode->name;
  op->unit = strstr(name, "_atomic_")     ? UNIT_ATOMIC
             : strstr(name, "_store_")    ? UNIT_STORE
             : has_modifier(in, WITH_LDS) ? UNIT_DIRECT_LOAD
                                          : UNIT_LOAD;
  op->pipe = (uint16_t)(transfer_bytes(in) < 4 ? 4 : transfer_bytes(in));
}

static void describe_scalar(const instruction *in, operation *op) {
  const char *name = in->opcode->name;
  if (!strcmp(name, "s_waitcnt")) {
    op->unit = UNIT_WAIT;
    op->vmcnt = has_modifier(in, WITH_VMCNT) ? (uint8_t)in->value[WITH_VMCNT] : NO_WAIT;
    op->lgkmcnt = has_modifier(in, WITH_LGKMCNT) ? (uint8_t)in->value[WITH_LGKMCNT] : NO_WAIT;
  } else if (!strcmp(name, "s_barrier")) {
    op->unit = UNIT_BARRIER;
  } else if (!strcmp(name, "s_setprio")) {
    op->unit = UNIT_PRIORITY;
    op->priority = in->operands[0].bits & 3;
  } else if (!strcmp(name, "s_nop")) {
    op->unit = UNIT_NOP;
    op->issue = (uint16_t)(TURN * ((in->operands[0].bits & 15) + 1));
  } else if (STARTS_WITH_ANY(name, "s_branch", "s_cbranch_", "s_setpc", "s_swappc")) {
    op->unit = UNIT_BRANCH;
    op->sources[0] = strstr(name, "_vcc") ? FIRST_SGPR + SGPR_VCC : NO_REGISTER;
  } else if (STARTS_WITH_ANY(name, "s_load_", "s_buffer_", "s_store_", "s_atomic_")) {
    op->unit = UNIT_SCALAR_MEMORY;
  } else {
    for (int i = 0; i < in->operand_count && i < MOST_SOURCES; i++)
      if (in->operands[i].kind == OPERAND_SCALAR) op->sources[i] = in->operands[i].first;
  }
}

static value_type compared_type(const char *name) {
  if (!STARTS_WITH_ANY(name, "s_cmp", "v_cmp")) return TYPE_NONE;
  return strstr(name, "_i32")   ? TYPE_I32
         : strstr(name, "_u32") ? TYPE_U32
         : strstr(name, "_i64") ? TYPE_I64
         : strstr(name, "_u64") ? TYPE_U64
                                : TYPE_NONE;
}

static void describe(const instruction *in, const sim_target *target, operation *op) {
  *op = (operation){
      .issue = TURN, .result = NO_REGISTER, .sources = {NO_REGISTER, NO_REGISTER, NO_REGISTER}};
  if (!in->opcode) return;
  const char *name = in->opcode->name;
  op->compared_type = compared_type(name);
  if (STARTS_WITH_ANY(name, "v_mfma", "v_smfmac"))
    describe_matrix(in, op);
  else if (starts_with(name, "v_"))
    describe_vector(in, target, op);
  else if (starts_with(name, "ds_"))
    describe_lds(in, op);
  else if (starts_with(name, "s_"))
    describe_scalar(in, op);
  else if (strstr(name, "_load_") || strstr(name, "_store_") || strstr(name, "_atomic_"))
    describe_vector_memory(in, op);
}

operation *describe_operations(const sim_program *program, const sim_target *target) {
  operation *operations = calloc((size_t)program->count, sizeof *operations);
  for (int32_t i = 0; operations && i < program->count; i++)
    describe(&program->instructions[i], target, &operations[i]);
  return operations;
}
