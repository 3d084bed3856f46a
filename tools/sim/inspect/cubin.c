#include "tools/sim/inspect/cubin.h"

#include <stdio.h>
#include <string.h>

#include "tools/sim/inspect/occupancy.h"

// .nv.info is a list of records: a format, an attribute, and a value or a payload's size.
enum { FORMAT_WITH_PAYLOAD = 4 };
enum { FRAME_SIZE = 0x11, MINIMUM_STACK_SIZE = 0x12, REGISTER_COUNT = 0x2f };
enum { HOPPER = 90, SHARED_CAPACITY = 228 << 10, RESERVED_SHARED = 1024 };

typedef struct info_record {
  uint8_t format, attribute;
  uint16_t size;
  uint32_t symbol, value; // the payload of the attributes above
} info_record;

static void read_info(const elf_file *elf, uint32_t symbol, ts_inspection *inspection) {
  const Elf64_Shdr *info = elf_section_named(elf, ".nv.info");
  if (!info || info->sh_type == SHT_NOBITS) return;
  info_record record;
  for (size_t at = 0; at + sizeof record <= info->sh_size;
       at += 4 + (record.format == FORMAT_WITH_PAYLOAD ? record.size : 0)) {
    memcpy(&record, elf->bytes + info->sh_offset + at, sizeof record);
    if (record.format != FORMAT_WITH_PAYLOAD || record.symbol != symbol) continue;
    if (record.attribute == REGISTER_COUNT) inspection->vgprs = record.value;
    if ((record.attribute == FRAME_SIZE || record.attribute == MINIMUM_STACK_SIZE) &&
        record.value > inspection->scratch_bytes)
      inspection->scratch_bytes = record.value;
  }
}

uint32_t cubin_stack_bytes(const elf_file *elf, uint32_t symbol) {
  ts_inspection found = {0};
  read_info(elf, symbol, &found);
  return found.scratch_bytes;
}

// The kernel's section begins with the kilobyte that the driver keeps for itself.
static uint32_t static_shared_bytes(const elf_file *elf, const char *kernel) {
  static const char prefix[] = ".nv.shared.";
  for (size_t i = 0; i < elf->header->e_shnum; i++) {
    const Elf64_Shdr *section = &elf->sections[i];
    const char *name = elf_section_name(elf, section);
    if (!strncmp(name, prefix, strlen(prefix)) && !strcmp(name + strlen(prefix), kernel))
      return section->sh_size > RESERVED_SHARED ? (uint32_t)section->sh_size - RESERVED_SHARED : 0;
  }
  return 0;
}

bool inspect_cubin(const elf_file *elf, const ts_inspect_request *request,
                   ts_inspection *inspection, sim_error *error) {
  // Version 8 of the format moved the architecture up a byte.
  unsigned arch = elf->header->e_flags >> (elf->header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
  if (arch != HOPPER)
    return sim_reject(error, SIM_NO_BINARY, "the cubin is for sm_%u; the inspector knows sm_90",
                      arch);
  const Elf64_Sym *symbol = elf_symbol_named(elf, request->kernel);
  if (symbol) read_info(elf, (uint32_t)(symbol - elf->symbols), inspection);
  if (!inspection->vgprs)
    return sim_reject(error, SIM_NOT_FOUND, "the cubin describes no kernel %s", request->kernel);
  snprintf(inspection->arch, sizeof inspection->arch, "sm_%u", arch);
  inspection->lds_bytes = static_shared_bytes(elf, request->kernel) + request->dynamic_lds;
  find_occupancy((occupancy_limits){.wave_size = 32,
                                    .simds = 4,
                                    .register_granule = 8,
                                    .register_capacity = 512,
                                    .most_waves = request->threads <= 32 ? 8 : 16, // 32 blocks
                                    .registers = inspection->vgprs,
                                    .lds_bytes = inspection->lds_bytes + RESERVED_SHARED,
                                    .lds_granule = 128,
                                    .lds_capacity = SHARED_CAPACITY},
                 request->threads, inspection);
  return true;
}
