// The project's files that the binary carries. The build generates the table.
#ifndef GEN_EMBEDDED_H
#define GEN_EMBEDDED_H

#include <stddef.h>

typedef struct embedded_file {
  const char *path; // from the repository's root, or rendered/NAME for a file of the first stage
  const char *text; // followed by a zero byte
  size_t size;
} embedded_file;

extern const embedded_file embedded_files[];
extern const size_t embedded_file_count;

#endif
