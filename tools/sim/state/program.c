#include "tools/sim/state/program.h"

int32_t program_index_of(const sim_program *program, uint64_t address) {
  int32_t low = 0, high = program->count;
  while (low < high) {
    int32_t middle = low + (high - low) / 2;
    if (program->instructions[middle].address < address)
      low = middle + 1;
    else
      high = middle;
  }
  return low < program->count && program->instructions[low].address == address ? low : NO_TARGET;
}
