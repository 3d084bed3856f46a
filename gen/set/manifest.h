// What the writer and the reader of a set's manifest agree on. docs/json.md has the format.
#ifndef GEN_MANIFEST_H
#define GEN_MANIFEST_H

#define MANIFEST_FILE "manifest.json"

// Raise it when a reader of the previous format would misread the new one.
enum { MANIFEST_FORMAT = 1 };

#endif
