// Turns the files that users bring into problems. docs/inputs.md describes them.
#ifndef GEN_IMPORT_IMPORT_H
#define GEN_IMPORT_IMPORT_H

#include <jansson.h>

#include "gen/base/memory.h"
#include "gen/problem/problem.h"

enum { DEFAULT_MAX_TOKENS = 8192, DEFAULT_PAGE = 16 };

// How a model is deployed, and what a table leaves open. Zero or NULL stands for the default.
typedef struct deployment {
  int64_t tp, ep, max_tokens, context, page;
  const char *dtype, *scale, *weights, *kv; // as the problem keys of these names
  const char *family;                       // to read a model as: its name, or a file
  bool packed;                              // a model's projections are flatmm, not gemm
} deployment;

typedef enum remark_kind {
  REMARK_NOTE,      // what was assumed
  REMARK_UNSERVED,  // a row that no operator can run
  REMARK_MALFORMED, // a row that cannot be read
} remark_kind;

typedef struct remark {
  remark_kind kind;
  char *origin, *text;
} remark;

// What the readers have to say beside the problems. Starts zeroed.
typedef struct import_report {
  remark *remarks;
  size_t count, capacity;
  size_t unserved, malformed, models;
  json_t *layers; // for each problem of a model, at its place in the list: the layers that make it
  json_t *files;  // a file_record for each one that was read. `is_beside` marks a model's others
} import_report;

// A new object with `path` and `cksum`, the checksum of the decoded text. With `text` NULL the file
// is read again, and has no checksum unless it is a regular one.
json_t *file_record(const char *path, const buffer *text);

// Checks the words, and spells them as problem lines do.
bool check_deployment(deployment *deployed, failure *why);

// Appends the problems of a file of any kind. A row that gives none goes into the report; only a
// file that cannot be read as a whole is a failure. `set` may be NULL.
bool import_file(const char *path, const deployment *deployed, const ts_set *set,
                 problem_list *list, import_report *report, failure *why);
// The same for a file's bytes, which it changes.
bool import_bytes(const char *path, buffer *bytes, const deployment *deployed, const ts_set *set,
                  problem_list *list, import_report *report, failure *why);

void import_report_free(import_report *report);

#endif
