#include "tools/sim/target.h"

#include <stddef.h>
#include <string.h>

static const sim_family cdna = {
    .lanes = LANES,
    .most_waves = 8,
    .simd_sgprs = 800,
    .device_features = ":sramecc+:xnack-",
    .decoder_features = "",
    .waits = {"s_waitcnt vmcnt", "s_waitcnt lgkmcnt", "s_waitcnt lgkmcnt"},
    .largest_lgkmcnt = 15,
    .float_mode_bits = 0xaff000,
    .buffer_format_bits = 0x78000,
};

// Without real-true16 the disassembler does not say which half of a register an operand is.
#define RDNA                                                                                       \
  .lanes = NARROW_LANES, .most_waves = 16, .device_features = "",                                  \
  .decoder_features = "+real-true16", .largest_lgkmcnt = 63, .buffer_format_bits = 0x3f000,        \
  .buffers_choose_range_check = true, .renames = true, .keeps_halves = true,                       \
  .counts_stores_apart = true, .pairs_compute_units = true

static const sim_family rdna3 = {
    RDNA,
    .waits = {"s_waitcnt vmcnt", "s_waitcnt lgkmcnt", "s_waitcnt lgkmcnt"},
    .float_mode_bits = 0xaff000,
    .repeats_matrix_inputs = true,
};

static const sim_family rdna4 = {
    RDNA,
    .waits = {"s_wait_loadcnt", "s_wait_dscnt", "s_wait_kmcnt"},
    .float_mode_bits = 0xff000,
    .loads_land_in_any_order = true,
    .ids_in_trap_registers = true,
    .reads_lds_in_lane_order = true,
};

// On RDNA, HIP counts a pair of compute units as one.
static const sim_target targets[] = {
    {"gfx90a", &cdna, 0x3f, 9, 0, 110, 1700, 64 << 10, 512, 32, 512, 8,
     .flushes_matrix_denormals = true},
    {"gfx942", &cdna, 0x4c, 9, 4, 304, 2100, 64 << 10, 512, 32, 512, 8, .fnuz = true},
    {"gfx950", &cdna, 0x4f, 9, 5, 256, 2400, 160 << 10, 1280, 64, 512, 8, .fnuz = false},
    {"gfx1100", &rdna3, 0x41, 11, 0, 48, 2500, 64 << 10, 1024, 32, 1536, 24, .fnuz = false},
    {"gfx1101", &rdna3, 0x46, 11, 0, 30, 2430, 64 << 10, 1024, 32, 1536, 24, .fnuz = false},
    {"gfx1102", &rdna3, 0x47, 11, 0, 16, 2655, 64 << 10, 1024, 32, 1024, 16, .fnuz = false},
    {"gfx1151", &rdna3, 0x4a, 11, 5, 20, 2900, 64 << 10, 1024, 32, 1536, 24, .fnuz = false},
    {"gfx1200", &rdna4, 0x48, 12, 0, 16, 3130, 64 << 10, 1024, 32, 1536, 24, .fnuz = false},
    {"gfx1201", &rdna4, 0x4e, 12, 0, 32, 2970, 64 << 10, 1024, 32, 1536, 24, .fnuz = false},
};
enum { TARGET_COUNT = sizeof targets / sizeof *targets };

const sim_target *sim_target_named(const char *name) {
  for (int i = 0; i < TARGET_COUNT; i++)
    if (!strcmp(targets[i].name, name)) return &targets[i];
  return NULL;
}

const sim_target *sim_target_of_machine(unsigned elf_machine) {
  for (int i = 0; i < TARGET_COUNT; i++)
    if (targets[i].elf_machine == elf_machine) return &targets[i];
  return NULL;
}
