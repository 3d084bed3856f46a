#include "tools/sim/loader/code_object.h"

#include <msgpack.h>
#include <stdlib.h>
#include <string.h>

enum { METADATA_NOTE = 32, MAY_HAVE_SRAM_ECC = 0x400 };
enum { RELOCATE_ABSOLUTE = 3, RELOCATE_RELATIVE = 13 };
enum { MAX_SPAN = 1 << 30, MAX_ARGUMENT_BYTES = 1 << 16, MAX_SCRATCH_BYTES = 1 << 18 };

_Static_assert(sizeof(kernel_descriptor) == 64, "the hardware's layout");

// In the metadata, whatever is missing or of another type reads as empty.
static msgpack_object member(msgpack_object map, const char *key) {
  for (size_t i = 0; map.type == MSGPACK_OBJECT_MAP && i < map.via.map.size; i++) {
    const msgpack_object_kv *pair = &map.via.map.ptr[i];
    const msgpack_object name = {MSGPACK_OBJECT_STR, {.str = {(uint32_t)strlen(key), key}}};
    if (msgpack_object_equal(pair->key, name)) return pair->val;
  }
  return (msgpack_object){0};
}

static uint32_t number(msgpack_object value) {
  return value.type == MSGPACK_OBJECT_POSITIVE_INTEGER ? (uint32_t)value.via.u64 : 0;
}

static msgpack_object_array items(msgpack_object value) {
  return value.type == MSGPACK_OBJECT_ARRAY ? value.via.array : (msgpack_object_array){0};
}

static char *new_text(msgpack_object value) {
  return value.type == MSGPACK_OBJECT_STR ? strndup(value.via.str.ptr, value.via.str.size) : NULL;
}

static bool read_arguments(sim_kernel *kernel, msgpack_object_array list) {
  size_t count = list.size;
  // An assembler leaves the descriptor's size zero unless it is told; then the list decides.
  uint32_t *bytes = &kernel->descriptor.argument_bytes;
  const bool is_sized = *bytes != 0;
  kernel->arguments = calloc(count + 1, sizeof *kernel->arguments);
  if (!kernel->arguments) return false;
  while (kernel->argument_count < count) {
    msgpack_object entry = list.ptr[kernel->argument_count];
    kernel_argument *argument = &kernel->arguments[kernel->argument_count++];
    argument->offset = number(member(entry, ".offset"));
    argument->size = number(member(entry, ".size"));
    argument->kind = new_text(member(entry, ".value_kind"));
    uint64_t end = (uint64_t)argument->offset + argument->size;
    if (!argument->kind || end > (is_sized ? *bytes : MAX_ARGUMENT_BYTES)) return false;
    if (end > *bytes) *bytes = (uint32_t)end;
  }
  return true;
}

static bool read_descriptor(sim_kernel *kernel, const elf_file *elf, msgpack_object entry) {
  char *name = new_text(member(entry, ".symbol"));
  const Elf64_Sym *symbol = name ? elf_symbol_named(elf, name) : NULL;
  free(name);
  const void *bytes =
      symbol ? elf_bytes_at(elf, symbol->st_value, sizeof(kernel_descriptor)) : NULL;
  if (!bytes) return false;
  memcpy(&kernel->descriptor, bytes, sizeof kernel->descriptor);
  kernel->entry = symbol->st_value + (uint64_t)kernel->descriptor.entry_offset;
  return kernel->descriptor.argument_bytes <= MAX_ARGUMENT_BYTES &&
         kernel->descriptor.scratch_bytes <= MAX_SCRATCH_BYTES;
}

// The note counts both kinds together. A hand-written one may be silent or wrong about AGPRs, since
// hardware reads only the descriptor: its total, and where the AGPRs begin.
static void count_registers(sim_kernel *kernel, const sim_target *target, msgpack_object entry) {
  const msgpack_object agprs = member(entry, ".agpr_count");
  kernel->agprs = number(agprs);
  kernel->vgprs = number(member(entry, ".vgpr_count")) - kernel->agprs;
  const uint32_t first_agpr = ((kernel->descriptor.resources3 & 63) + 1) * 4;
  bool agrees = agprs.type != MSGPACK_OBJECT_NIL && (!kernel->agprs || kernel->vgprs == first_agpr);
  if (agrees || target->family->lanes != LANES) return;
  uint32_t total = ((kernel->descriptor.resources1 & 63) + 1) * target->register_granule;
  kernel->vgprs = first_agpr;
  kernel->agprs = total > kernel->vgprs ? total - kernel->vgprs : 0;
  if (kernel->agprs > 256) kernel->agprs = 256; // instructions cannot name more
}

static bool read_kernel(sim_kernel *kernel, const code_object *object, msgpack_object entry) {
  if (!read_descriptor(kernel, &object->elf, entry)) return false;
  kernel->name = new_text(member(entry, ".name"));
  count_registers(kernel, object->target, entry);
  kernel->sgprs = number(member(entry, ".sgpr_count"));
  kernel->max_threads = number(member(entry, ".max_flat_workgroup_size"));
  const msgpack_object_array required = items(member(entry, ".reqd_workgroup_size"));
  for (size_t axis = 0; axis < 3 && axis < required.size; axis++)
    kernel->required_threads[axis] = number(required.ptr[axis]);
  return kernel->name && kernel->vgprs <= 256 && kernel->agprs <= 256 && kernel->max_threads &&
         kernel->max_threads <= MAX_GROUP_THREADS &&
         read_arguments(kernel, items(member(entry, ".args")));
}

static bool read_kernels(code_object *object, msgpack_object_array list, sim_error *error) {
  size_t count = list.size;
  object->kernels = calloc(count + 1, sizeof *object->kernels);
  if (!object->kernels) return sim_out_of_memory(error);
  while (object->kernel_count < count) {
    size_t index = object->kernel_count++;
    if (!read_kernel(&object->kernels[index], object, list.ptr[index]))
      return sim_reject(error, SIM_INVALID_IMAGE,
                        "the code object's description of kernel %zu is damaged", index);
    const sim_kernel *kernel = &object->kernels[index];
    int lanes = kernel->descriptor.properties & HAS_NARROW_WAVES ? NARROW_LANES : LANES;
    if (lanes != object->target->family->lanes)
      return sim_reject(error, SIM_NOT_SUPPORTED,
                        "kernel %s has waves of %d lanes; on %s only those of %d are simulated",
                        kernel->name, lanes, object->target->name, object->target->family->lanes);
  }
  return true;
}

static bool read_metadata(code_object *object, sim_error *error) {
  size_t size = 0;
  const unsigned char *note = elf_note(&object->elf, METADATA_NOTE, &size);
  if (!note) return sim_reject(error, SIM_INVALID_IMAGE, "the code object has no metadata note");
  msgpack_unpacked metadata;
  msgpack_unpacked_init(&metadata);
  bool read = msgpack_unpack_next(&metadata, (const char *)note, size, NULL) > 0
                  ? read_kernels(object, items(member(metadata.data, "amdhsa.kernels")), error)
                  : sim_reject(error, SIM_INVALID_IMAGE, "the code object's metadata is damaged");
  msgpack_unpacked_destroy(&metadata);
  return read;
}

static bool identify(code_object *object, sim_error *error) {
  const Elf64_Ehdr *header = object->elf.header;
  if (header->e_machine != EM_AMDGPU)
    return sim_reject(error, SIM_INVALID_IMAGE, "not an AMD GPU code object: it is for %s",
                      header->e_machine == EM_CUDA ? "an NVIDIA GPU" : "another processor");
  if (header->e_type != ET_DYN)
    return sim_reject(error, SIM_INVALID_IMAGE, "the code object has not been linked");
  object->target = sim_target_of_machine(header->e_flags & 0xff);
  if (!object->target)
    return sim_reject(
        error, SIM_NO_BINARY,
        "the code object is for AMD machine 0x%x; the simulator has " SIM_TARGET_NAMES,
        header->e_flags & 0xff);
  object->d16_keeps_other_half = !(header->e_flags & MAY_HAVE_SRAM_ECC);
  if (code_object_span(object) > MAX_SPAN)
    return sim_reject(error, SIM_INVALID_IMAGE, "the code object's sections are damaged");
  return true;
}

bool code_object_open(code_object *object, const void *image, size_t size, sim_error *error) {
  *object = (code_object){0};
  if (elf_open(&object->elf, image, size, error) && identify(object, error) &&
      read_metadata(object, error))
    return true;
  code_object_close(object);
  return false;
}

void code_object_close(code_object *object) {
  for (size_t i = 0; i < object->kernel_count; i++) {
    sim_kernel *kernel = &object->kernels[i];
    for (size_t j = 0; j < kernel->argument_count; j++)
      free(kernel->arguments[j].kind);
    free(kernel->arguments);
    free(kernel->name);
  }
  free(object->kernels);
  elf_close(&object->elf);
  *object = (code_object){0};
}

const sim_kernel *code_object_kernel(const code_object *object, const char *name,
                                     sim_error *error) {
  for (size_t i = 0; i < object->kernel_count; i++)
    if (!strcmp(object->kernels[i].name, name)) return &object->kernels[i];
  sim_reject(error, SIM_NOT_FOUND, "the code object has no kernel %s", name);
  return NULL;
}

uint64_t code_object_span(const code_object *object) {
  uint64_t span = 0;
  for (size_t i = 0; i < object->elf.header->e_shnum; i++) {
    const Elf64_Shdr *section = &object->elf.sections[i];
    if (!(section->sh_flags & SHF_ALLOC)) continue;
    if (section->sh_addr > MAX_SPAN || section->sh_size > MAX_SPAN) return UINT64_MAX;
    if (section->sh_addr + section->sh_size > span) span = section->sh_addr + section->sh_size;
  }
  return span;
}

static bool relocate(const code_object *object, const Elf64_Shdr *table, unsigned char *base) {
  const elf_file *elf = &object->elf;
  if (table->sh_link >= elf->header->e_shnum) return false;
  const Elf64_Shdr *symbols = &elf->sections[table->sh_link];
  uint64_t span = code_object_span(object);
  for (size_t i = 0; i < table->sh_size / sizeof(Elf64_Rela); i++) {
    Elf64_Rela entry;
    Elf64_Sym symbol = {0};
    memcpy(&entry, elf->bytes + table->sh_offset + i * sizeof entry, sizeof entry);
    size_t type = ELF64_R_TYPE(entry.r_info), index = ELF64_R_SYM(entry.r_info);
    if (type == RELOCATE_ABSOLUTE && symbols->sh_type == SHT_DYNSYM &&
        index < symbols->sh_size / sizeof symbol)
      memcpy(&symbol, elf->bytes + symbols->sh_offset + index * sizeof symbol, sizeof symbol);
    if (type != RELOCATE_RELATIVE && symbol.st_shndx == SHN_UNDEF) return false;
    uint64_t value = (uintptr_t)base + symbol.st_value + (uint64_t)entry.r_addend;
    if (entry.r_offset > span || span - entry.r_offset < sizeof value) return false;
    memcpy(base + entry.r_offset, &value, sizeof value);
  }
  return true;
}

bool code_object_place(const code_object *object, unsigned char *base, sim_error *error) {
  const elf_file *elf = &object->elf;
  const Elf64_Shdr *end = elf->sections + elf->header->e_shnum;
  for (const Elf64_Shdr *section = elf->sections; section < end; section++)
    if (section->sh_flags & SHF_ALLOC && section->sh_type != SHT_NOBITS)
      memcpy(base + section->sh_addr, elf->bytes + section->sh_offset, section->sh_size);
  for (const Elf64_Shdr *section = elf->sections; section < end; section++)
    if (section->sh_type == SHT_RELA && !relocate(object, section, base))
      return sim_reject(error, SIM_INVALID_IMAGE,
                        "the code object refers to a symbol that it does not define");
  return true;
}
