// Writes a set: the instances' sources, the runtime, the registry, build files and the manifest.
#ifndef GEN_SET_WRITER_H
#define GEN_SET_WRITER_H

#include "gen/catalog/catalog.h"
#include "gen/catalog/tuning_table.h"
#include "gen/set/folder.h"

enum { MAX_PREFIX_LENGTH = 32 };

// Zeroed, these give a plain set.
typedef struct set_options {
  char
      prefix[MAX_PREFIX_LENGTH + 2]; // before the names of its symbols and libraries: "" or "NAME_"
  const tuning_table *tuning;        // may have rows for other instances too
  const json_t *made_from;           // for the manifest
} set_options;

// Takes NAME or NAME_.
bool choose_prefix(set_options *options, const char *name, failure *why);

bool write_set(folder *out, const config *source, const catalog *all, const set_options *options,
               workers *team, failure *why);

#endif
