// The architectures that can be simulated.
#ifndef SIM_TARGET_H
#define SIM_TARGET_H

#include <stdbool.h>
#include <stdint.h>

// Registers have room for LANES lanes. A narrower wave uses the first ones.
enum { LANES = 64, NARROW_LANES = 32, MAX_GROUP_THREADS = 1024 };
enum { MAX_WAVES = MAX_GROUP_THREADS / NARROW_LANES };

// Memory operations wait in one of three queues. The first two finish in order; scalar loads
// finish in any order. An operation's ticket is its position in its queue, from 1.
typedef enum queue { QUEUE_VECTOR, QUEUE_LDS, QUEUE_SCALAR, QUEUE_COUNT } queue;

// What the members of one instruction set share.
typedef struct sim_family {
  int lanes;
  uint32_t most_waves;             // of a SIMD
  uint32_t simd_sgprs;             // that those share; 0 if each has its own
  const char *device_features;     // as HIP appends them to the architecture's name
  const char *decoder_features;    // for LLVM's disassembler
  const char *waits[QUEUE_COUNT];  // the instruction that covers each queue, for reports
  uint32_t largest_lgkmcnt;        // which means "do not wait"
  uint32_t float_mode_bits;        // those that the kernel descriptor has
  uint32_t buffer_format_bits;     // in a buffer descriptor's last word
  bool buffers_choose_range_check; // by OOB_SELECT
  bool renames;                    // its mnemonics go through spelling.c
  bool keeps_halves;               // every 16-bit result leaves the other half of its register
  bool counts_stores_apart;        // so that they are not in QUEUE_VECTOR
  bool loads_land_in_any_order;    // in their registers, though they are counted in order
  bool ids_in_trap_registers;      // the workgroup's, in place of SGPRs
  bool repeats_matrix_inputs;      // both halves of a wave hold all of WMMA's A and B
  bool reads_lds_in_lane_order;    // even 16 bytes a lane; see profile.c
  bool pairs_compute_units;        // into workgroup processors, which share their LDS
} sim_family;

typedef struct sim_target {
  const char *name;
  const sim_family *family;
  uint8_t elf_machine; // the low byte of a code object's e_flags
  int32_t major, minor, compute_units, megahertz;
  uint32_t lds_bytes, lds_granule, lds_banks;
  uint32_t lane_registers, register_granule; // of a SIMD
  bool fnuz;                                 // its 8-bit floats are FNUZ, not OCP
  bool flushes_matrix_denormals;             // of f16 and bf16 inputs
} sim_target;

// NULL for an unknown one.
const sim_target *sim_target_named(const char *name);
const sim_target *sim_target_of_machine(unsigned elf_machine);

#define SIM_TARGET_NAMES                                                                           \
  "gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1151, gfx1200 and gfx1201"

#endif
