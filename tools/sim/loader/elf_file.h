// A 64-bit ELF file in memory, with every offset checked once on opening.
#ifndef SIM_ELF_FILE_H
#define SIM_ELF_FILE_H

#include <elf.h>
#include <stddef.h>

#include "tools/sim/error.h"

typedef struct elf_file {
  unsigned char *bytes; // a copy, and so aligned
  size_t size;
  const Elf64_Ehdr *header;
  const Elf64_Shdr *sections;
  const Elf64_Sym *symbols;
  size_t symbol_count;
  const Elf64_Shdr *symbol_names;
} elf_file;

// HIP passes no size: with this one, the file ends with its section headers.
#define ELF_SIZE_UNKNOWN ((size_t)-1)

bool elf_open(elf_file *elf, const void *image, size_t size, sim_error *error);
void elf_close(elf_file *elf);

const char *elf_section_name(const elf_file *elf, const Elf64_Shdr *section);
const char *elf_symbol_name(const elf_file *elf, const Elf64_Sym *symbol);

// NULL where there is none.
const Elf64_Shdr *elf_section_named(const elf_file *elf, const char *name);
const Elf64_Sym *elf_symbol_named(const elf_file *elf, const char *name);
const unsigned char *elf_bytes_at(const elf_file *elf, uint64_t address, uint64_t size);
const unsigned char *elf_note(const elf_file *elf, uint32_t type, size_t *size);

#endif
