// Turns the files that users bring into problems. docs/inputs.md describes them.
#ifndef GEN_IMPORT_IMPORT_H
#define GEN_IMPORT_IMPORT_H

#include "gen/import/reader.h"

// Checks the words, and spells them as problem lines do.
bool check_deployment(deployment *deployed, failure *why);

// Appends the problems of a file of any kind. A row that gives none goes into the report; only a
// file that cannot be read as a whole is a failure. `set` may be NULL.
bool import_file(const char *path, const deployment *deployed, const ts_set *set,
                 problem_list *list, import_report *report, failure *why);
// The same for a file's bytes, which it changes.
bool import_bytes(const char *path, buffer *bytes, const deployment *deployed, const ts_set *set,
                  problem_list *list, import_report *report, failure *why);

#endif
