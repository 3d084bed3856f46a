#include "tools/aiter/checkout/kernels.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/files.h"

enum { MAX_TILE = 4096 };

const char *const aiter_archs[ARCH_COUNT] = {"gfx942", "gfx950"};

static const struct {
  const char *name, *folder, *tile_m, *tile_n;
} kinds[KIND_COUNT] = {
    [KIND_GEMM_FP4] = {"gemm_fp4", "f4gemm", "tile_m", "tile_n"},
    [KIND_GEMM_BF16] = {"gemm_bf16", "bf16gemm", "tileM", "tileN"},
    [KIND_GEMM_BLOCK] = {"gemm_block", "fp8gemm_blockscale", "tile_m", "tile_n"},
    [KIND_GEMM_I8] = {"gemm_i8", "i8gemm", "tile_m", "tile_n"},
    [KIND_EXPERTS] = {"moe", "fmoe", "subGU_m", "subGU_n"},
    [KIND_EXPERTS_FIRST] = {"moe_stage1", "fmoe_2stages", "tile_m", "tile_n"},
    [KIND_PREFILL] = {"prefill", "fmha_v3_fwd", "ts_qo", "ts_kv"},
    [KIND_PREFILL_V4] = {"prefill_v4", "fmha_v4_fwd", "ts_qo", "ts_kv"},
    [KIND_PAGED] = {"paged", "pa", NULL, NULL},
    [KIND_MLA] = {"mla", "mla", NULL, NULL},
};

const char *kind_name(kernel_kind kind) {
  return kinds[kind].name;
}

int64_t kernel_fact(const aiter_kernel *kernel, const char *column) {
  return strtol(cell_text(&kernel->row, column), NULL, 10);
}

bool check_checkout(const char *checkout, failure *why) {
  bool found = false;
  for (int i = 0; i < ARCH_COUNT; ++i) {
    char *folder = new_string("%s/hsa/%s", checkout, aiter_archs[i]);
    found = found || is_folder(folder);
    free(folder);
  }
  return found ||
         fail_with(why, EXIT_BAD_INPUT,
                   "%s is not a checkout of AITER: it has no hsa/gfx942 or hsa/gfx950", checkout);
}

static bool add_kernel(kernel_list *kernels, const char *arch, kernel_kind kind, table_row row) {
  const char *path = row.table->path, *manifest = strrchr(path, '/') + 1;
  const char *file = cell_text(&row, "co_name");
  aiter_kernel kernel = {arch, cell_text(&row, "knl_name"), kind, .manifest = manifest};
  if (!*kernel.name || !*file) return refuse_row(&row, "knl_name or co_name is empty");
  if (kinds[kind].tile_m) {
    kernel.tile_m = cell_whole(&row, kinds[kind].tile_m, 1, MAX_TILE);
    kernel.tile_n = cell_whole(&row, kinds[kind].tile_n, 1, MAX_TILE);
  }
  if (row.flawed) return false;
  // The MI308X has its own builds of prefill, for which no times are published.
  const char *part = kind == KIND_PREFILL && !strcmp(arch, "gfx942") ? "MI300/" : "";
  kernel.path = new_string("%.*s%s%s", (int)(manifest - path), path, part, file);
  kernel.row = (table_row){.table = row.table, .index = row.index};
  kernels->items = with_room(kernels->items, &kernels->capacity, kernels->count + 1, sizeof kernel);
  kernels->items[kernels->count++] = kernel;
  return true;
}

static bool read_manifest(kernel_list *kernels, const char *arch, kernel_kind kind,
                          const char *path, failure *why) {
  table *manifest = allocate_zeroed(1, sizeof *manifest);
  kernels->manifests = (table **)with_room((void *)kernels->manifests, &kernels->manifest_capacity,
                                           kernels->manifest_count + 1, sizeof(table *));
  kernels->manifests[kernels->manifest_count++] = manifest;
  if (!table_read(manifest, path, ',', "knl_name", why)) return false;
  if (!manifest->columns)
    return fail_with(why, EXIT_BAD_INPUT, "%s has no column knl_name between commas", path);
  for (size_t i = 0; i < manifest->rows; ++i)
    if (!add_kernel(kernels, arch, kind, (table_row){manifest, i, .why = why})) return false;
  return true;
}

bool read_kernel_list(const char *checkout, kernel_list *kernels, failure *why) {
  *kernels = (kernel_list){0};
  bool read = check_checkout(checkout, why);
  for (int arch = 0; arch < ARCH_COUNT; ++arch) {
    for (kernel_kind kind = 0; read && kind < KIND_COUNT; ++kind) {
      char *folder = new_string("%s/hsa/%s/%s", checkout, aiter_archs[arch], kinds[kind].folder);
      path_list paths = {0};
      find_files(folder, ".csv", &paths);
      for (size_t i = 0; read && i < paths.count; ++i)
        read = read_manifest(kernels, aiter_archs[arch], kind, paths.items[i], why);
      path_list_free(&paths);
      free(folder);
    }
  }
  return read;
}

void kernel_list_free(kernel_list *kernels) {
  for (size_t i = 0; i < kernels->count; ++i) {
    if (kernels->items[i].module) hipModuleUnload(kernels->items[i].module);
    free(kernels->items[i].path);
  }
  for (size_t i = 0; i < kernels->manifest_count; ++i) {
    table_free(kernels->manifests[i]);
    free(kernels->manifests[i]);
  }
  free(kernels->items);
  free((void *)kernels->manifests);
  *kernels = (kernel_list){0};
}

aiter_kernel *kernel_named(const kernel_list *kernels, const char *arch, const char *name) {
  for (size_t i = 0; i < kernels->count; ++i)
    if (!strcmp(kernels->items[i].name, name) && !strcmp(kernels->items[i].arch, arch))
      return &kernels->items[i];
  return NULL;
}

ts_type fp8_of(const aiter_kernel *kernel) {
  return strcmp(kernel->arch, "gfx942") ? TS_E4M3 : TS_E4M3FNUZ;
}
