#include "gen/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool read_to_end(int descriptor, size_t limit, buffer *into) {
  char block[1 << 16];
  for (;;) {
    ssize_t size = read(descriptor, block, sizeof block);
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return false;
    buffer_append(into, block, (size_t)size);
    if (size == 0) return true;
    if (into->size > limit) {
      errno = EFBIG;
      return false;
    }
  }
}

bool read_file_at(int folder, const char *path, size_t limit, buffer *into) {
  int descriptor = openat(folder, path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  bool whole = read_to_end(descriptor, limit, into);
  int cause = errno;
  close(descriptor);
  errno = cause;
  return whole;
}

bool read_regular_file_at(int folder, const char *path, buffer *into) {
  struct stat status;
  return !fstatat(folder, path, &status, 0) && S_ISREG(status.st_mode) &&
         read_file_at(folder, path, SIZE_MAX, into);
}

bool write_fully(int descriptor, const char *data, size_t size) {
  while (size) {
    ssize_t written = write(descriptor, data, size);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    data += written;
    size -= (size_t)written;
  }
  return true;
}

bool make_folders(const char *path) {
  char *prefix = new_string("%s/", path);
  bool made = true;
  for (char *slash = strchr(prefix + 1, '/'); slash && made; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    made = !mkdir(prefix, 0777) || errno == EEXIST;
    *slash = '/';
  }
  free(prefix);
  return made;
}

bool is_regular_file(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISREG(status.st_mode);
}

bool is_folder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

char *shipped_file(const char *name, const char *installed_in) {
  char program[4096] = "";
  const char *slash =
      readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
  char *beside = new_string("%.*s%s", slash ? (int)(slash + 1 - program) : 0, program, name);
  const char *above = slash ? memrchr(program, '/', (size_t)(slash - program)) : NULL;
  if (!above || !access(beside, F_OK)) return beside;
  char *installed = new_string("%.*s/%s/%s", (int)(above - program), program, installed_in, name);
  bool exists = !access(installed, F_OK);
  free(exists ? beside : installed);
  return exists ? installed : beside;
}
