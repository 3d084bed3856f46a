// An AMD code object: its kernels as their descriptors and the metadata note describe them.
#ifndef SIM_CODE_OBJECT_H
#define SIM_CODE_OBJECT_H

#include "tools/sim/loader/elf_file.h"
#include "tools/sim/target.h"

// The 64 bytes that the hardware reads at a launch ("Kernel Descriptor" in LLVM's AMDGPU guide).
typedef struct kernel_descriptor {
  uint32_t lds_bytes, scratch_bytes, argument_bytes, reserved0;
  int64_t entry_offset;
  uint32_t reserved1[5];
  uint32_t resources3, resources1, resources2;
  uint16_t properties, preload;
  uint32_t reserved2;
} kernel_descriptor;

// Bits of `properties`.
enum { HAS_SCRATCH_BUFFER = 1, HAS_NARROW_WAVES = 1 << 10, USES_DYNAMIC_STACK = 1 << 11 };

// Bits of `resources1`.
enum { KEEPS_F32_DENORMALS = 3 << 16, CLAMPS_NAN = 1 << 21, IEEE_MODE = 1 << 23 };

typedef struct kernel_argument {
  uint32_t offset, size;
  char *kind; // those that the driver fills in begin with "hidden_"
} kernel_argument;

typedef struct sim_kernel {
  char *name;
  kernel_descriptor descriptor;
  uint64_t entry; // an address in the file
  uint32_t vgprs, agprs, sgprs;
  uint32_t max_threads, required_threads[3]; // the second is 0 where any shape will do
  kernel_argument *arguments;
  size_t argument_count;
} sim_kernel;

typedef struct code_object {
  elf_file elf;
  const sim_target *target;
  bool d16_keeps_other_half; // only without SRAM ECC
  sim_kernel *kernels;
  size_t kernel_count;
} code_object;

bool code_object_open(code_object *object, const void *image, size_t size, sim_error *error);
void code_object_close(code_object *object);
const sim_kernel *code_object_kernel(const code_object *object, const char *name, sim_error *error);

// How much memory the object takes once loaded, and loading it there.
uint64_t code_object_span(const code_object *object);
bool code_object_place(const code_object *object, unsigned char *base, sim_error *error);

#endif
