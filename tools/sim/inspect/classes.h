// Sorts instructions into classes by their text, so that it needs no opcode to be simulated.
#ifndef INSPECT_CLASSES_H
#define INSPECT_CLASSES_H

#include "tools/sim/inspect/inspect.h"

ts_instruction_class class_of_instruction(const char *text);
bool waits_for_all_loads(const char *text);

#endif
