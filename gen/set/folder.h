// A set's folder while it is being written.
//
// The folder lists the files that are ours. Only those are ever replaced or removed, and a file
// is on the list before it exists. A file appears whole or not at all, and one that would not
// change is not touched.
#ifndef GEN_FOLDER_H
#define GEN_FOLDER_H

#include <jansson.h>
#include <stddef.h>

#include "gen/base/failure.h"

#define FOLDER_FILE_LIST "tilesmith-files.txt"
// Holds the files being written. It exists from a run's first change until that run succeeds.
#define FOLDER_UNFINISHED ".unfinished"

typedef struct folder folder;

// Creates the folder if need be, and waits for any other run on it to close it.
folder *folder_open(const char *path, failure *why);
// Opens the folder, which need not exist, to be compared: the calls below then change nothing, and
// note the differences instead.
folder *folder_open_to_compare(const char *path, failure *why);
// Takes NULL.
void folder_close(folder *out);

// First name every file that this run, or the build after it, will write. Then call folder_begin.
void folder_claim(folder *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Claims a file that is built from the others. It is removed before any of them changes.
void folder_claim_product(folder *out, const char *path);
// Removes our files that were not claimed this time. Fails, with nothing changed, if a claimed file
// exists and is not ours.
bool folder_begin(folder *out, failure *why);
// Threads may call this at the same time.
bool folder_write(folder *out, const char *path, const char *data, size_t size, failure *why);
// Marks the set as whole.
bool folder_finish(folder *out, failure *why);

typedef struct folder_changes {
  size_t written, removed;
  bool removed_products; // which `removed` does not count
} folder_changes;

folder_changes folder_changes_made(const folder *out);

// After comparing: a new array of {"file", "difference"}, sorted by file. A difference is
// "changed", "missing", "extra" (generating would remove it) or "foreign" (it would stay).
json_t *folder_differences(const folder *out);

#endif
