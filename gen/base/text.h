// Text files as editors and spreadsheets on any system save them.
#ifndef GEN_TEXT_H
#define GEN_TEXT_H

#include "gen/base/failure.h"
#include "gen/base/memory.h"

enum { MAX_INPUT_BYTES = 16 << 20, MAX_INPUT_ROWS = 200000 };

// Decoded text has no other blanks.
#define BLANKS " \t"

// The path "-" is standard input.
bool read_input_bytes(const char *path, buffer *bytes, failure *why);

// Leaves a string of printable ASCII, tabs and '\n'. All that the readers act on is ASCII, so any
// other character becomes '?', and a message can quote the text.
bool decode_text(const char *path, buffer *bytes, failure *why);

// Cuts the blanks off both ends.
char *trimmed(char *text);

#endif
