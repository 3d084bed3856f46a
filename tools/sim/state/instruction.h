// A decoded instruction, and the table row that gives it meaning.
#ifndef SIM_INSTRUCTION_H
#define SIM_INSTRUCTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "tools/sim/target.h"

typedef struct wave wave;
typedef struct instruction instruction;

// All registers have one numbering: VGPRs, AGPRs, then SGPRs as the hardware numbers them.
enum { FIRST_AGPR = 256, FIRST_SGPR = 512, SGPR_COUNT = 128, REGISTER_COUNT = 640 };
enum {
  SGPR_FLAT_SCRATCH = 102,
  SGPR_VCC = 106,
  SGPR_TTMP = 108,
  SGPR_M0 = 124,
  SGPR_NULL = 125,
  SGPR_EXEC = 126
};

// Flat addresses whose upper half is one of these mean LDS or scratch. No host address has them.
enum { LDS_APERTURE = 0x10000, SCRATCH_APERTURE = 0x20000 };

typedef enum value_type {
  TYPE_NONE,
  TYPE_BIT, // one bit a lane, in an SGPR or a pair
  TYPE_U16,
  TYPE_I16,
  TYPE_F16,
  TYPE_U32,
  TYPE_I32,
  TYPE_F32,
  TYPE_U64,
  TYPE_I64,
  TYPE_F64
} value_type;

static inline bool is_wide(value_type type) {
  return type >= TYPE_U64;
}
static inline bool is_narrow(value_type type) {
  return type >= TYPE_U16 && type <= TYPE_F16;
}

typedef enum operand_kind {
  OPERAND_OFF,
  OPERAND_VECTOR,
  OPERAND_SCALAR,
  OPERAND_INTEGER,  // -16 to 64, or a field of the instruction
  OPERAND_LITERAL,  // 32 bits, whose widening depends on the type
  OPERAND_FLOAT,    // one of the inline constants, whose bits depend on the type
  OPERAND_APERTURE, // src_shared_base or src_private_base
  OPERAND_SCC,
  OPERAND_NULL // reads as 0, and what is written to it is lost
} operand_kind;

typedef struct operand {
  uint8_t kind;
  uint8_t count; // registers; 0 for anything else
  uint16_t first;
  bool negate, absolute, sign_extend;
  bool high;     // the upper 16 bits of the register
  uint64_t bits; // of a constant
} operand;

static inline bool is_scalar_result(const operand *result) {
  return result->kind == OPERAND_SCALAR || result->kind == OPERAND_NULL;
}

// The modifiers that an opcode may accept. One that it does not accept stops the run.
typedef enum modifier {
  WITH_OFFSET,
  WITH_OFFSET0,
  WITH_OFFSET1,
  WITH_OFFEN,
  WITH_IDXEN,
  WITH_LDS,
  WITH_RETURN, // glc, sc0 or th: an atomic returns the old value; otherwise only cache policy
  WITH_CACHE,
  WITH_SCOPE, // 1 if it reaches beyond the workgroup
  WITH_VMCNT,
  WITH_LGKMCNT,
  WITH_EXPCNT,
  WITH_CLAMP,
  WITH_SIGN, // an operand has -, || or sext()
  WITH_OP_SEL,
  WITH_OP_SEL_HI,
  WITH_NEG_LO,
  WITH_NEG_HI,
  WITH_DST_SEL,
  WITH_DST_UNUSED,
  WITH_SRC0_SEL,
  WITH_SRC1_SEL,
  WITH_DPP,
  WITH_ROW_MASK,
  WITH_BANK_MASK,
  WITH_BOUND_CTRL,
  WITH_FETCH_INACTIVE,
  WITH_BITOP3,
  WITH_CBSZ,
  WITH_BLGP,
  WITH_GPR_IDX,
  WITH_APERTURES, // hwreg(HW_REG_SH_MEM_BASES), the only hardware register that can be read
  MODIFIER_COUNT
} modifier;

_Static_assert(MODIFIER_COUNT <= 32, "each has a bit");
#define ACCEPT(name) (1u << WITH_##name)
// For an opcode whose operands are hints, which are not read.
#define ACCEPT_ANY_TEXT UINT32_MAX

// Values of WITH_DST_SEL, WITH_SRC0_SEL and WITH_SRC1_SEL: 0 is the whole register.
enum { SELECT_DWORD, SELECT_BYTE_0, SELECT_WORD_0 = SELECT_BYTE_0 + 4 };
enum { UNUSED_PAD, UNUSED_SEXT, UNUSED_PRESERVE };

// WITH_DPP's value is one of these times DPP_ARGUMENTS, plus its argument.
enum { DPP_ARGUMENTS = 1 << 24 };
typedef enum dpp_kind {
  DPP_QUAD_PERM,
  DPP_ROW_SHL,
  DPP_ROW_SHR,
  DPP_ROW_ROR,
  DPP_WAVE_SHL,
  DPP_WAVE_SHR,
  DPP_WAVE_ROL,
  DPP_WAVE_ROR,
  DPP_ROW_MIRROR,
  DPP_ROW_HALF_MIRROR,
  DPP_ROW_BCAST,
  DPP_ROW_SHARE,
  DPP_ROW_XMASK,
  DPP_EIGHT
} dpp_kind;

typedef struct lane_inputs lane_inputs;
typedef struct lane_results lane_results;
typedef struct scalar_inputs scalar_inputs;

typedef struct opcode {
  const char *name;
  void (*execute)(wave *, const instruction *);
  // Optional: rearranges the operands once. False if they have a form that is not simulated.
  bool (*prepare)(instruction *);
  uint32_t accepts;
  uint8_t types[5]; // value_type of each operand, in the order of the text
  uint8_t flags;    // its family's
  uint32_t variant; // likewise
  union {
    void (*lanewise)(const lane_inputs *, lane_results *);
    uint64_t (*scalar)(scalar_inputs *);
  };
} opcode;

typedef struct opcode_table {
  const opcode *rows;
  size_t count;
} opcode_table;

#define OPCODE_TABLE(name, rows) const opcode_table name = {rows, sizeof(rows) / sizeof *(rows)}

enum { MAX_OPERANDS = 6, NO_TARGET = -1 };

struct instruction {
  const opcode *opcode;
  const sim_family *family;
  operand operands[MAX_OPERANDS];
  uint8_t operand_count;
  bool result_is_late; // operand 0 arrives from memory
  bool keeps_half;     // its 16-bit result leaves the other half of the register alone
  uint32_t modifiers;  // which are present
  int32_t value[MODIFIER_COUNT];
  int32_t target;    // of a branch: an index into the program
  uint32_t address;  // in the file
  uint32_t size;     // in bytes
  uint32_t encoding; // the first four
  instruction *pair; // NULL, or the two that it issues together
  char *text;
  char *unknown; // what cannot be simulated, or NULL
};

static inline bool starts_with(const char *text, const char *prefix) {
  return !strncmp(text, prefix, strlen(prefix));
}

static inline bool has_modifier(const instruction *in, modifier which) {
  return in->modifiers >> which & 1;
}

#endif
