// The files that the generator works from: those in the binary, with a user's own laid over them.
#ifndef GEN_ASSETS_H
#define GEN_ASSETS_H

#include "gen/base/embedded.h"
#include "gen/base/failure.h"

typedef struct assets {
  embedded_file *files; // sorted by path; they own their strings
  size_t count, capacity;
} assets;

// `overlay` is NULL, a folder laid out like templates/, or one laid out like the repository.
bool assets_load(assets *all, const char *overlay, failure *why);
void assets_free(assets *all);
// Says on standard error which of the overlay's kernel templates seem to have no effect.
void note_unused_templates(const assets *all, const char *overlay);

// NULL if there is none.
const embedded_file *assets_find(const assets *all, const char *path);

#endif
