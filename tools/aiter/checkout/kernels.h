// The assembly kernels of a checkout, as the manifests beside their code objects describe them.
#ifndef AITER_KERNELS_H
#define AITER_KERNELS_H

#include "runtime/include/tilesmith.h"
#include "tools/aiter/checkout/table.h"
#include "tools/sim/hip/hip.h"

enum { ARCH_COUNT = 2 };
extern const char *const aiter_archs[ARCH_COUNT];

// Each has its own arguments.
typedef enum kernel_kind {
  KIND_GEMM_FP4,
  KIND_GEMM_BF16,
  KIND_GEMM_BLOCK,
  KIND_GEMM_I8,
  KIND_EXPERTS,       // both products in one kernel
  KIND_EXPERTS_FIRST, // only gate and up
  KIND_PREFILL,
  KIND_PREFILL_V4, // the same arguments, and operands of 8 bits or fewer
  KIND_PAGED,
  KIND_MLA,
  KIND_COUNT
} kernel_kind;

typedef struct aiter_kernel {
  const char *arch, *name;
  kernel_kind kind;
  char *path;
  const char *manifest;   // the file's name, which tells an experts kernel's types
  int64_t tile_m, tile_n; // 0 for decode, whose manifests have none
  table_row row;
  sim_module *module; // once it has been launched
} aiter_kernel;

typedef struct kernel_list {
  aiter_kernel *items;
  size_t count, capacity;
  table **manifests;
  size_t manifest_count, manifest_capacity;
} kernel_list;

// Refuses a folder that is not a checkout of AITER.
bool check_checkout(const char *checkout, failure *why);

// Free the list even on failure. That unloads the modules too.
bool read_kernel_list(const char *checkout, kernel_list *kernels, failure *why);
void kernel_list_free(kernel_list *kernels);

// NULL if there is none.
aiter_kernel *kernel_named(const kernel_list *kernels, const char *arch, const char *name);
const char *kind_name(kernel_kind kind);
// A number of its manifest's row, or 0.
int64_t kernel_fact(const aiter_kernel *kernel, const char *column);
// The e4m3 of its architecture.
ts_type fp8_of(const aiter_kernel *kernel);

#endif
