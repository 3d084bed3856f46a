// What the readers of all kinds of file share: where problems and remarks go.
#ifndef GEN_IMPORT_READER_H
#define GEN_IMPORT_READER_H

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

void import_report_free(import_report *report);

typedef struct reader {
  const char *path;
  const deployment *deployed;
  const ts_set *set;
  problem_list *list;
  import_report *report;
  json_t *notes_made, *lines_seen; // objects that serve as sets
  size_t rows, repeats;            // rows that gave a problem or a remark; those that gave neither
} reader;

// Why a row gives no problem. The exit status says which kind of remark that is.
#define MALFORMED(why, ...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)
#define UNSERVED(why, ...) fail_with(why, EXIT_CHECK_FAILED, __VA_ARGS__)

reader reader_open(const char *path, const deployment *deployed, const ts_set *set,
                   problem_list *list, import_report *report);
void reader_close(reader *in);

// Takes over `origin`.
void add_remark(import_report *report, remark_kind kind, char *origin, const char *text);
// Takes over `record`.
void record_file(import_report *report, json_t *record);
// For the problem that was just added, at this place in the list.
void record_layers(import_report *report, size_t place, json_t *layers);

// Says what was assumed, once a file.
void note(reader *in, const char *format, ...) __attribute__((format(printf, 2, 3)));

void reject_row(reader *in, size_t line_number, const failure *cause);
// Adds the row's problem, unless an earlier row gave the same or no operator takes it.
void add_row(reader *in, size_t line_number, const char *line);
// The message of a refused problem line, without the origin that it begins with.
const char *without_origin(const failure *cause, const char *origin);
// Fails once the file has had too many rows.
bool has_room(const reader *in, failure *why);

// The type that a row names, or `fp8` where --dtype fp8 asks for that in place of either e4m3.
const char *portable_type(reader *in, const char *type);

#endif
