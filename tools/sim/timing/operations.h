// What each instruction of a program takes of a CDNA compute unit. All times are in cycles.
#ifndef TIMING_OPERATIONS_H
#define TIMING_OPERATIONS_H

#include "tools/sim/state/program.h"

enum { SIMDS = 4 };

// A wave gets a turn to issue every four cycles.
enum { TURN = 4, NO_REGISTER = REGISTER_COUNT, NO_WAIT = 0xff, MOST_SOURCES = 3 };

typedef enum unit {
  UNIT_SCALAR,
  UNIT_BRANCH,
  UNIT_NOP,
  UNIT_PRIORITY,
  UNIT_WAIT,
  UNIT_BARRIER,
  UNIT_VECTOR,
  UNIT_MATRIX,
  UNIT_LDS,
  UNIT_SCALAR_MEMORY,
  UNIT_LOAD,
  UNIT_DIRECT_LOAD,
  UNIT_STORE,
  UNIT_ATOMIC
} unit;

typedef struct operation {
  uint8_t unit;
  bool is_exclusive;                      // vector and matrix work cannot overlap it
  uint8_t vmcnt, lgkmcnt;                 // of a wait
  uint8_t priority;                       // that it sets
  uint8_t compared_type;                  // of an integer comparison, else TYPE_NONE
  uint16_t issue;                         // for which it holds its wave
  uint16_t pipe;                          // the least; a memory access takes more with conflicts
  uint16_t bus;                           // to send its operands to LDS
  uint16_t latency;                       // until `result` can be read, where hardware waits for it
  uint16_t result, sources[MOST_SOURCES]; // the first register of each
} operation;

// Its part of a trace's work.
static inline int work_cycles(const operation *op) {
  return op->unit == UNIT_MATRIX ? op->pipe : op->issue;
}

static inline bool is_vector_memory(const operation *op) {
  return op->unit >= UNIT_LOAD;
}

// One for each instruction. NULL when out of memory.
operation *describe_operations(const sim_program *program, const sim_target *target);

#endif
