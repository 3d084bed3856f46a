// RDNA gives most of CDNA's instructions new names. The opcode tables know each by its first.
#ifndef SIM_SPELLING_H
#define SIM_SPELLING_H

typedef struct spelling {
  char mnemonic[64];
  const char *first_operand, *last_operand; // NULL, or one that RDNA's text leaves out
} spelling;

spelling spelling_in_tables(const char *rdna_mnemonic);

#endif
