// Tells whether a set's built files are those of its present sources and compiler.
//
// The set's build records the `cksum` of each input: beside a code object, and inside a library.
// Contents count and dates do not, so a set may be copied. It may be shipped without its sources,
// so a file that is missing has not changed. runtime/python/tilesmith/_runtime/_library.py reads
// the same.
#ifndef GEN_BUILD_RECORD_H
#define GEN_BUILD_RECORD_H

#include <jansson.h>

#include "gen/base/failure.h"
#include "gen/base/memory.h"

// As templates/set/build.ninja.in has them.
#define RECORD_ENDING ".inputs"
#define LIBRARY_RECORD "obj/library" RECORD_ENDING
#define REGISTRY_OBJECT "obj/set-registry.o"

enum { LIBRARY_KINDS = 2 };

// The shared library's, then the static one's. The caller frees it.
char *library_name(const char *prefix, int kind);

// Reads each input once. It borrows the set's descriptor and path.
typedef struct build_records build_records;
build_records *build_records_open(int set_descriptor, const char *set_path);
void build_records_close(build_records *records);

// A library that is missing, or that another build system made without a record, passes.
bool check_libraries(build_records *records, const char *prefix, failure *why);
// `code` is the file `object`. Without a record of its own, it goes by its date against those of
// its `sources`.
bool check_code_object(build_records *records, const char *object, const buffer *code,
                       const json_t *sources, failure *why);
// Only in the folder and on the machine that chose the compiler: elsewhere its path means another.
bool check_compiler(const build_records *records, const char *arch, failure *why);

// Whether the set's file `name` has this text. If it is missing, the record of `object` answers.
bool was_built_with(build_records *records, const char *object, const char *name, const char *text);

// Removes the libraries if they are out of date, and the objects of theirs that are.
void remove_outdated_library(build_records *records, const char *prefix);

#endif
