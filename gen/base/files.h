// Whole files, read and written. On failure these return false and leave the cause in errno.
#ifndef GEN_FILES_H
#define GEN_FILES_H

#include <stdbool.h>

#include "gen/base/memory.h"

// Appends all that is left to read. More than `limit` bytes is EFBIG.
bool read_to_end(int descriptor, size_t limit, buffer *into);
// `folder` is a descriptor, or AT_FDCWD.
bool read_file_at(int folder, const char *path, size_t limit, buffer *into);
// Fails on anything else, such as a pipe, which could block.
bool read_regular_file_at(int folder, const char *path, buffer *into);
bool write_fully(int descriptor, const char *data, size_t size);
// Creates the folder and its missing parents.
bool make_folders(const char *path);
bool is_folder(const char *path);
bool is_regular_file(const char *path);
// The path of a file that comes with the running program: beside it, as in a build folder, or else
// in this folder of its installation. The caller frees it.
char *shipped_file(const char *name, const char *installed_in);

#endif
