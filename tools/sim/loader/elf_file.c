#include "tools/sim/loader/elf_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 1 << 30 };

static bool fits(uint64_t offset, uint64_t size, uint64_t total) {
  return offset <= total && size <= total - offset;
}

// Without a size, a truncated image may end at an unmapped page. A system call reports that where
// memcpy would crash.
static bool copy_if_readable(void *to, const void *from, size_t size) {
  int file = memfd_create("code object", MFD_CLOEXEC);
  if (file < 0) {
    memcpy(to, from, size);
    return true;
  }
  bool copied = syscall(SYS_write, file, from, size) == (long)size &&
                pread(file, to, size, 0) == (ssize_t)size;
  close(file);
  return copied;
}

static bool truncated(sim_error *error) {
  return sim_reject(error, SIM_INVALID_IMAGE, "the code object is truncated or damaged");
}

static bool read_header(Elf64_Ehdr *header, const void *image, size_t size, sim_error *error) {
  if (size < sizeof *header || !copy_if_readable(header, image, sizeof *header))
    return truncated(error);
  if (!memcmp(header, "__CLANG_OFFLOAD_BUNDLE__", 24) || !memcmp(header, "CCOB", 4))
    return sim_reject(error, SIM_INVALID_IMAGE,
                      "this is an offload bundle, not a code object: compile it with "
                      "--no-gpu-bundle-output");
  if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_ident[EI_DATA] != ELFDATA2LSB)
    return sim_reject(error, SIM_INVALID_IMAGE, "not a code object: it has no 64-bit ELF header");
  if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shoff % 8 ||
      header->e_shoff > MAX_FILE_BYTES || header->e_shstrndx >= header->e_shnum)
    return truncated(error);
  return true;
}

static bool is_string_table(const elf_file *elf, size_t index) {
  if (index >= elf->header->e_shnum) return false;
  const Elf64_Shdr *table = &elf->sections[index];
  return table->sh_type == SHT_STRTAB && table->sh_size &&
         !elf->bytes[table->sh_offset + table->sh_size - 1];
}

static bool index_sections(elf_file *elf) {
  const Elf64_Shdr *symbols = NULL;
  for (size_t i = 0; i < elf->header->e_shnum; i++) {
    const Elf64_Shdr *section = &elf->sections[i];
    if (section->sh_type != SHT_NOBITS && !fits(section->sh_offset, section->sh_size, elf->size))
      return false;
    if (section->sh_type == SHT_SYMTAB || (section->sh_type == SHT_DYNSYM && !symbols))
      symbols = section;
  }
  if (!symbols || symbols->sh_offset % 8 || !is_string_table(elf, symbols->sh_link) ||
      !is_string_table(elf, elf->header->e_shstrndx))
    return false;
  elf->symbols = (const Elf64_Sym *)(elf->bytes + symbols->sh_offset);
  elf->symbol_count = symbols->sh_size / sizeof(Elf64_Sym);
  elf->symbol_names = &elf->sections[symbols->sh_link];
  return true;
}

bool elf_open(elf_file *elf, const void *image, size_t size, sim_error *error) {
  *elf = (elf_file){0};
  Elf64_Ehdr header = {0};
  if (!read_header(&header, image, size, error)) return false;
  size_t headers_end = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  elf->size = size == ELF_SIZE_UNKNOWN ? headers_end : size;
  if (headers_end > elf->size || elf->size < sizeof header) return truncated(error);
  elf->bytes = malloc(elf->size);
  if (!elf->bytes) return sim_out_of_memory(error);
  elf->header = (const Elf64_Ehdr *)elf->bytes;
  elf->sections = (const Elf64_Shdr *)(elf->bytes + header.e_shoff);
  if (copy_if_readable(elf->bytes, image, elf->size) && index_sections(elf)) return true;
  elf_close(elf);
  return truncated(error);
}

void elf_close(elf_file *elf) {
  free(elf->bytes);
  *elf = (elf_file){0};
}

static const char *string_at(const elf_file *elf, const Elf64_Shdr *table, size_t offset) {
  return offset < table->sh_size ? (const char *)elf->bytes + table->sh_offset + offset : "";
}

const char *elf_section_name(const elf_file *elf, const Elf64_Shdr *section) {
  return string_at(elf, &elf->sections[elf->header->e_shstrndx], section->sh_name);
}

const char *elf_symbol_name(const elf_file *elf, const Elf64_Sym *symbol) {
  return string_at(elf, elf->symbol_names, symbol->st_name);
}

const Elf64_Shdr *elf_section_named(const elf_file *elf, const char *name) {
  for (size_t i = 0; i < elf->header->e_shnum; i++)
    if (!strcmp(elf_section_name(elf, &elf->sections[i]), name)) return &elf->sections[i];
  return NULL;
}

const Elf64_Sym *elf_symbol_named(const elf_file *elf, const char *name) {
  for (size_t i = 0; i < elf->symbol_count; i++)
    if (!strcmp(elf_symbol_name(elf, &elf->symbols[i]), name)) return &elf->symbols[i];
  return NULL;
}

const unsigned char *elf_bytes_at(const elf_file *elf, uint64_t address, uint64_t size) {
  for (size_t i = 0; i < elf->header->e_shnum; i++) {
    const Elf64_Shdr *section = &elf->sections[i];
    if (section->sh_type == SHT_PROGBITS && section->sh_flags & SHF_ALLOC &&
        fits(address - section->sh_addr, size, section->sh_size))
      return elf->bytes + section->sh_offset + (address - section->sh_addr);
  }
  return NULL;
}

static uint64_t padded(uint64_t size) {
  return (size + 3) / 4 * 4;
}

const unsigned char *elf_note(const elf_file *elf, uint32_t type, size_t *size) {
  for (size_t i = 0; i < elf->header->e_shnum; i++) {
    const Elf64_Shdr *section = &elf->sections[i];
    if (section->sh_type != SHT_NOTE) continue;
    const unsigned char *notes = elf->bytes + section->sh_offset;
    Elf64_Nhdr note;
    for (uint64_t at = 0; fits(at, sizeof note, section->sh_size); at += padded(note.n_descsz)) {
      memcpy(&note, notes + at, sizeof note);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type != type || !fits(at, note.n_descsz, section->sh_size)) continue;
      *size = note.n_descsz;
      return notes + at;
    }
  }
  return NULL;
}
