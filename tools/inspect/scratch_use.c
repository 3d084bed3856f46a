#include "tools/inspect/scratch_use.h"

#include <stdlib.h>
#include <string.h>

#include "tools/sim/inspect/cubin.h"
#include "tools/sim/loader/code_object.h"

// An AMD kernel NAME has its descriptor at the symbol NAME.kd.
static uint32_t amd_scratch_bytes(const elf_file *elf, const char *kernel) {
  char *name = new_string("%s.kd", kernel);
  const Elf64_Sym *symbol = elf_symbol_named(elf, name);
  free(name);
  kernel_descriptor descriptor = {0};
  const void *bytes = symbol ? elf_bytes_at(elf, symbol->st_value, sizeof descriptor) : NULL;
  if (bytes) memcpy(&descriptor, bytes, sizeof descriptor);
  return descriptor.scratch_bytes;
}

void list_scratch_use(const kernel_set *set, size_t instance, json_t *list) {
  buffer code = {0};
  elf_file elf = {0};
  failure unread;
  sim_error damage;
  if (kernel_set_read_object(set, instance, &code, &unread))
    elf_open(&elf, code.data, code.size, &damage);
  for (uint32_t i = 0; i < elf.symbol_count; ++i) {
    // A local function is a kernel's subroutine, and shares its stack.
    if (elf.symbols[i].st_info != ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)) continue;
    const char *kernel = elf_symbol_name(&elf, &elf.symbols[i]);
    const uint32_t bytes = elf.header->e_machine == EM_CUDA ? cubin_stack_bytes(&elf, i)
                                                            : amd_scratch_bytes(&elf, kernel);
    if (bytes)
      json_array_append_new(list, json_pack("{sssssI}", "arch",
                                            kernel_set_registry(set)->instances[instance].arch,
                                            "kernel", kernel, "bytes", (json_int_t)bytes));
  }
  elf_close(&elf);
  buffer_free(&code);
}
