// What libtilesmith-sim.so offers beside the HIP calls.
//
// The library is loaded on demand, so each function has a typedef for dlsym. Launches are
// synchronous, and a fault is returned by the launch that met it. A device pointer is also a host
// pointer, to pages that read as zero and cost nothing until they are written.
#ifndef TS_SIM_H
#define TS_SIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TS_SIM_API __attribute__((visibility("default")))

// Rules that hardware does not enforce, and that a kernel written by hand may break on purpose.
// Only the options can waive one; no variable does.
typedef enum ts_sim_rule {
  TS_SIM_ARGUMENT_SIZE = 1 << 0, // waived, the packed arguments are cut or padded with zeros
  TS_SIM_ANY_ORDER = 1 << 1,     // waived, workgroups start in the order of their numbers
  TS_SIM_WAITS = 1 << 2,         // waived, a load that no wait covers has arrived
  TS_SIM_LDS_RACES = 1 << 3,     // waived, waves take turns at every instruction
  TS_SIM_LDS_WRITTEN = 1 << 4,   // waived, LDS starts as NaN
  TS_SIM_SCALAR_OFFSET = 1 << 5, // waived, a buffer's range check counts it
  TS_SIM_READ_BOUNDS = 1 << 6,   // waived, vector loads get all ones for bytes out of bounds
  TS_SIM_BARRIERS = 1 << 7,      // waived, a wave that has ended counts as having arrived
} ts_sim_rule;

// A field left zero takes its default, which the environment variable beside it overrides.
typedef struct ts_sim_options {
  const char *arch;            // TILESMITH_SIM_ARCH; gfx942
  int32_t compute_units;       // TILESMITH_SIM_CUS; those of the architecture's largest part
  int32_t threads;             // TILESMITH_SIM_THREADS; every core
  uint64_t seed;               // TILESMITH_SIM_SEED; orders workgroups and waves
  uint64_t instruction_budget; // TILESMITH_SIM_BUDGET; what one wave may execute, 50 million
  bool quiet;                  // do not also print fault reports on stderr
  bool profile;                // count bank conflicts and cache lines, which takes longer
  bool inexact_wmma;           // TILESMITH_SIM_INEXACT_WMMA=1; round as RDNA3 does, slowly
  uint32_t waived;             // ts_sim_rule bits
} ts_sim_options;

// The bytes of one operand: `batches` matrices of `rows` rows. Strides count bytes.
typedef struct ts_sim_region {
  const char *name; // for reports; copied
  const void *base;
  uint64_t row_bytes, rows, row_stride, batches, batch_stride;
  bool read_only;
} ts_sim_region;

// Sums over the launches since the last ts_sim_take_statistics.
typedef struct ts_sim_statistics {
  uint64_t launches, workgroups;
  uint64_t instructions, matrix_instructions; // one for each wave that executes it
  uint64_t global_bytes_read, global_bytes_written;
  // With `profile` only.
  uint64_t lds_cycles, lds_conflict_cycles; // the second is the part that conflicts add
  uint64_t global_bytes_useful;             // distinct bytes that each instruction asked for
  uint64_t global_bytes_moved;              // the 64-byte lines that those lie in
} ts_sim_statistics;

// Replaces all options. False for a bad one, and ts_sim_fault says which. Modules that were
// loaded for another architecture can no longer be launched.
typedef bool ts_sim_configure_fn(const ts_sim_options *options);

// Once an allocation has a region, a kernel may touch only its regions, and write only those that
// are not read-only. Regions may overlap, and end with their allocation. False if the region is
// not inside one allocation, and ts_sim_fault says so.
typedef bool ts_sim_declare_region_fn(const ts_sim_region *region);
typedef void ts_sim_clear_regions_fn(void);

// The last report, or NULL. Valid until the next call into the library.
typedef const char *ts_sim_fault_fn(void);
typedef void ts_sim_clear_fault_fn(void);

typedef void ts_sim_take_statistics_fn(ts_sim_statistics *statistics);

TS_SIM_API ts_sim_configure_fn ts_sim_configure;
TS_SIM_API ts_sim_declare_region_fn ts_sim_declare_region;
TS_SIM_API ts_sim_clear_regions_fn ts_sim_clear_regions;
TS_SIM_API ts_sim_fault_fn ts_sim_fault;
TS_SIM_API ts_sim_clear_fault_fn ts_sim_clear_fault;
TS_SIM_API ts_sim_take_statistics_fn ts_sim_take_statistics;

#endif
