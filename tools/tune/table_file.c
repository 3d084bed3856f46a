#include "tools/tune/table_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "gen/base/text.h"

static bool cannot_write(const table_file *file, failure *why) {
  return fail_with(why, EXIT_CHECK_FAILED, "cannot write %s: %s", file->path, strerror(errno));
}

bool table_file_open(table_file *file, const char *path, const ts_set *names, failure *why) {
  *file = (table_file){.path = path};
  struct stat status;
  const bool exists = stat(path, &status) == 0;
  if (!strcmp(path, "-") || (exists && !S_ISREG(status.st_mode)))
    return fail_with(why, EXIT_BAD_INPUT, "-o takes a file, and %s is none", path);
  if (!exists) return true;
  buffer bytes = {0};
  const bool ok = read_input_bytes(path, &bytes, why) &&
                  tuning_table_parse(&file->earlier, path, bytes.data, bytes.size, names, why);
  file->is_utf16 = ok && memchr(bytes.data, 0, bytes.size);
  buffer_free(&bytes);
  return ok;
}

// Under the lock, runs on several GPUs can share a table.
static bool append_locked(table_file *file, int descriptor, int version, const char *text,
                          failure *why) {
  (void)flock(descriptor, LOCK_EX);
  const off_t size = lseek(descriptor, 0, SEEK_END);
  buffer addition = {0};
  char last = '\n';
  const bool is_mid_line = size > 0 && pread(descriptor, &last, 1, size - 1) == 1 && last != '\n';
  if (is_mid_line && *text) buffer_printf(&addition, "\n");
  // A heading counts on any line, and a table without one has the first version.
  if (size == 0 ? version > 0
                : version > MEASURED_TUNING_VERSION && version > file->earlier.version) {
    print_tuning_heading(&addition, version);
    file->earlier.version = version;
  }
  buffer_printf(&addition, "%s", text);
  const bool ok = write_fully(descriptor, addition.data, addition.size) || cannot_write(file, why);
  if (!ok && ftruncate(descriptor, size)) fail_within(why, "its last row may be cut short");
  buffer_free(&addition);
  return ok;
}

// `version` is the one that `text` needs, or 0 for none.
static bool append(table_file *file, int version, const char *text, failure *why) {
  if (file->is_utf16)
    return fail_with(why, EXIT_BAD_INPUT, "%s is UTF-16, and rows are added in UTF-8; save it so",
                     file->path);
  const int descriptor = open(file->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) return cannot_write(file, why);
  const bool ok = append_locked(file, descriptor, version, text, why);
  return (close(descriptor) == 0 || cannot_write(file, why)) && ok;
}

bool table_file_begin(table_file *file, bool predicted, failure *why) {
  return append(file, predicted ? 0 : MEASURED_TUNING_VERSION, "", why);
}

bool table_file_append(table_file *file, const tuning_row *row, failure *why) {
  buffer text = {0};
  print_tuning_row(&text, row);
  const bool written = append(file, tuning_row_version(row), text.data, why);
  buffer_free(&text);
  return written;
}

bool table_file_rewrite(const table_file *file, failure *why) {
  char *resolved = realpath(file->path, NULL); // a link stays a link
  const char *path = resolved ? resolved : file->path;
  char *draft = new_string("%s.%d.tmp", path, (int)getpid());
  buffer text = {0};
  print_tuning_table(&text, &file->earlier);
  struct stat old;
  const mode_t mode = stat(path, &old) == 0 ? old.st_mode & 0777 : 0666;
  const int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  const bool ok = (descriptor >= 0 && write_fully(descriptor, text.data, text.size) &&
                   !fsync(descriptor) && !rename(draft, path)) ||
                  cannot_write(file, why);
  if (descriptor >= 0) close(descriptor);
  if (descriptor >= 0 && !ok) unlink(draft);
  buffer_free(&text);
  free(draft);
  free(resolved);
  return ok;
}
