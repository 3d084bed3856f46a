// What the writer and the reader of a set's manifest agree on. docs/json.md has the format.
#ifndef GEN_MANIFEST_H
#define GEN_MANIFEST_H

#define MANIFEST_FILE "manifest.json"

// Raise it when a reader of the previous format would misread the new one. Format 2 differs only in
// having predicted tuning rows, so a set without them states the first.
enum { FIRST_MANIFEST_FORMAT = 1, MANIFEST_FORMAT = 2 };

#endif
