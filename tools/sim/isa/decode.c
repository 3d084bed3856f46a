#include "tools/sim/isa/decode.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sim/isa/parse.h"
#include "tools/sim/loader/disassembler.h"

enum { WORD = 4 };

static bool decode_one(instruction *in, disassembler *reader, const unsigned char *bytes,
                       size_t size) {
  char text[256];
  memcpy(&in->encoding, bytes, WORD);
  in->size = (uint32_t)disassembler_read(reader, in->family, bytes, size, text, sizeof text);
  if (!in->size) {
    snprintf(text, sizeof text, "0x%08x", in->encoding);
    in->size = WORD;
  }
  in->text = strdup(text);
  return in->text && instruction_parse(in);
}

// The inspector follows branches too, so this does not depend on the opcode being known.
static int32_t branch_target(const sim_program *program, const instruction *in) {
  if (strncmp(in->text, "s_branch", 8) != 0 && strncmp(in->text, "s_cbranch_", 10) != 0)
    return NO_TARGET;
  int64_t words = (int16_t)strtol(in->text + strcspn(in->text, " "), NULL, 0);
  return program_index_of(program, (uint64_t)(in->address + WORD + words * WORD));
}

// A function that the assembler was given no size for reaches to the next, or to its section's end.
static uint64_t size_of(const elf_file *elf, const Elf64_Sym *function) {
  if (function->st_size || function->st_shndx >= elf->header->e_shnum) return function->st_size;
  const Elf64_Shdr *section = &elf->sections[function->st_shndx];
  uint64_t end = section->sh_addr + section->sh_size;
  for (size_t i = 0; i < elf->symbol_count; i++) {
    const Elf64_Sym *next = &elf->symbols[i];
    if (ELF64_ST_TYPE(next->st_info) == STT_FUNC && next->st_value > function->st_value &&
        next->st_value < end)
      end = next->st_value;
  }
  return end - function->st_value;
}

// Padding between functions is not worth decoding. Returns the first address from `address` on
// that a function covers, and that function's end.
static uint64_t next_code(const elf_file *elf, uint64_t address, uint64_t *end) {
  uint64_t start = UINT64_MAX;
  for (size_t i = 0; i < elf->symbol_count; i++) {
    const Elf64_Sym *symbol = &elf->symbols[i];
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_value < address ||
        symbol->st_value >= start)
      continue;
    uint64_t size = size_of(elf, symbol);
    if (size < WORD || !elf_bytes_at(elf, symbol->st_value, size)) continue;
    start = symbol->st_value;
    *end = start + size;
  }
  return start;
}

static bool decode_function(sim_program *program, const code_object *object, disassembler *reader,
                            uint64_t address, uint64_t end) {
  size_t most = (size_t)program->count + (end - address) / WORD;
  instruction *grown = realloc(program->instructions, most * sizeof *grown);
  if (!grown) return false;
  program->instructions = grown;
  const unsigned char *last = elf_bytes_at(&object->elf, address, end - address) + (end - address);
  while (address + WORD <= end) {
    instruction *in = &program->instructions[program->count++];
    *in = (instruction){.family = object->target->family, .address = (uint32_t)address};
    if (!decode_one(in, reader, last - (end - address), end - address)) return false;
    address += in->size;
  }
  return true;
}

bool program_decode(sim_program *program, const code_object *object, sim_error *error) {
  *program = (sim_program){0};
  disassembler *reader = disassembler_open(object->target, error);
  if (!reader) return false;
  bool decoded = true;
  for (uint64_t start, end = 0;
       decoded && (start = next_code(&object->elf, end, &end)) != UINT64_MAX;)
    decoded = decode_function(program, object, reader, start, end);
  disassembler_close(reader);
  if (!decoded) {
    program_free(program);
    return sim_out_of_memory(error);
  }
  for (int32_t i = 0; i < program->count; i++)
    program->instructions[i].target = branch_target(program, &program->instructions[i]);
  for (size_t i = 0; i < object->kernel_count; i++) {
    if (program_index_of(program, object->kernels[i].entry) != NO_TARGET) continue;
    program_free(program);
    return sim_reject(error, SIM_INVALID_IMAGE, "kernel %s has no code at its entry point",
                      object->kernels[i].name);
  }
  return true;
}

void program_free(sim_program *program) {
  for (int32_t i = 0; i < program->count; i++) {
    free(program->instructions[i].text);
    free(program->instructions[i].unknown);
    free(program->instructions[i].pair);
  }
  free(program->instructions);
  *program = (sim_program){0};
}
