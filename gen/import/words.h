// How other programs spell types, numbers and switches. Letter case never matters.
#ifndef GEN_IMPORT_WORDS_H
#define GEN_IMPORT_WORDS_H

#include <stdbool.h>
#include <stdint.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

bool is_one_of(const char *word, const char *const *words);

// `pairs` alternates their spelling and ours. NULL if the word is none of theirs.
const char *translated(const char *word, const char *const *pairs);

// Our name of a type of PyTorch's, rocBLAS's or our own; "int4" and "nvfp4" too. NULL if we lack
// it.
const char *type_spelled(const char *word);

// These take our names.
bool is_eight_bits(const char *type);
bool is_four_bits(const char *type);
bool is_mx(const char *type);
// The value of `weights` for such a B under another type of A.
const char *weights_stored_as(const char *type);
// The MX type that has these elements, or NULL.
const char *mx_type_of(const char *type);

// Takes 4096, 4096.0, 4,096, 4 096, 4.096e3 and 1E+00. Refuses 4.096 and 4.000, which depend on the
// writer's country, and 4.1e3, which may be rounded.
bool read_whole_number(const char *text, int64_t *number);
bool read_switch(const char *text, bool *on);

#endif
