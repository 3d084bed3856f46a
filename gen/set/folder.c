#include "gen/set/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "gen/set/manifest.h"

static const char list_heading[] =
    "# Tilesmith's files in this folder, format 1. It replaces and removes no others.";

struct folder {
  char *path;
  int descriptor;
  json_t *owned, *claimed, *products; // sets of paths, in the order they were added
  atomic_size_t temporaries, written;
  size_t removed;
  atomic_bool changed, outdated;
  json_t *differences; // by path; NULL unless the folder is only compared
  pthread_mutex_t noting;
};

static bool fail_on(const folder *out, const char *action, const char *path, failure *why) {
  return fail_with(why, EXIT_CHECK_FAILED, "cannot %s %s/%s: %s", action, out->path, path,
                   strerror(errno));
}

static void add_path(json_t *set, const char *path) {
  if (json_object_set_new_nocheck(set, path, json_null())) exit_out_of_memory();
}

// "name" or "subfolder/name". A set may come from anywhere, so its list is not trusted.
static bool is_plain_path(const char *path) {
  const char *slash = strchr(path, '/');
  for (const char *c = path; *c; ++c)
    if (!isalnum((unsigned char)*c) && !strchr("_-.", *c) && c != slash) return false;
  const char *name = slash ? slash + 1 : path;
  return *path != '.' && path != slash && *name && *name != '.';
}

static bool read_list(folder *out, failure *why) {
  buffer text = {0};
  if (!read_file_at(out->descriptor, FOLDER_FILE_LIST, SIZE_MAX, &text)) {
    bool absent = errno == ENOENT || fail_on(out, "read", FOLDER_FILE_LIST, why);
    buffer_free(&text);
    return absent;
  }
  char *rest = NULL, *line = strtok_r(text.data, "\r\n", &rest);
  bool valid = line && !strcmp(line, list_heading);
  while (valid && (line = strtok_r(NULL, "\r\n", &rest))) {
    valid = is_plain_path(line);
    if (valid) add_path(out->owned, line);
  }
  if (!valid)
    fail_with(why, EXIT_BAD_INPUT,
              "%s/%s is damaged or from a newer Tilesmith, at '%.100s'; choose an empty folder",
              out->path, FOLDER_FILE_LIST, line ? line : "");
  buffer_free(&text);
  return valid;
}

// A file system without locks still gets its set.
static void lock(const folder *out) {
  int kind = out->differences ? LOCK_SH : LOCK_EX;
  if (!flock(out->descriptor, kind | LOCK_NB) || errno != EWOULDBLOCK) return;
  (void)fprintf(stderr, "tilesmith: waiting for another run on %s\n", out->path);
  while (flock(out->descriptor, kind) && errno == EINTR) {
  }
}

static folder *open_and_lock(const char *path, bool compares, failure *why) {
  int descriptor =
      compares || make_folders(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
  if (descriptor < 0 && !(compares && errno == ENOENT)) {
    fail_with(why, EXIT_BAD_INPUT, "cannot use %s as the set's folder: %s", path, strerror(errno));
    return NULL;
  }
  folder *out = allocate_zeroed(1, sizeof *out);
  out->path = new_string("%s", path);
  out->descriptor = descriptor;
  out->owned = allocated(json_object());
  out->claimed = allocated(json_object());
  out->products = allocated(json_object());
  out->differences = compares ? allocated(json_object()) : NULL;
  pthread_mutex_init(&out->noting, NULL);
  lock(out);
  return out;
}

folder *folder_open(const char *path, failure *why) {
  folder *out = open_and_lock(path, false, why);
  if (!out || read_list(out, why)) return out;
  folder_close(out);
  return NULL;
}

folder *folder_open_to_compare(const char *path, failure *why) {
  folder *out = open_and_lock(path, true, why);
  failure damage; // which comparing the list itself reports
  if (out) read_list(out, &damage);
  return out;
}

void folder_close(folder *out) {
  if (!out) return;
  if (out->descriptor >= 0) close(out->descriptor);
  pthread_mutex_destroy(&out->noting);
  json_decref(out->differences);
  json_decref(out->owned);
  json_decref(out->claimed);
  json_decref(out->products);
  free(out->path);
  free(out);
}

void folder_claim(folder *out, const char *format, ...) {
  char *path = NULL;
  va_list values;
  va_start(values, format);
  if (vasprintf(&path, format, values) < 0) exit_out_of_memory();
  va_end(values);
  add_path(out->claimed, path);
  free(path);
}

void folder_claim_product(folder *out, const char *path) {
  add_path(out->claimed, path);
  add_path(out->products, path);
}

// Before the first change.
static bool remove_products(folder *out, failure *why) {
  if (atomic_exchange(&out->changed, true)) return true;
  json_t *paths = out->products;
  for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at)) {
    if (!unlinkat(out->descriptor, json_object_iter_key(at), 0))
      out->outdated = true;
    else if (errno != ENOENT)
      return fail_on(out, "remove", json_object_iter_key(at), why);
  }
  return true;
}

static bool holds(const folder *out, const char *path, const char *data, size_t size) {
  struct stat status;
  buffer old = {0};
  // Some build systems hand their tests a tree of links.
  bool same =
      !fstatat(out->descriptor, path, &status, out->differences ? 0 : AT_SYMLINK_NOFOLLOW) &&
      S_ISREG(status.st_mode) && (size_t)status.st_size == size &&
      read_file_at(out->descriptor, path, size, &old) && old.size == size &&
      !memcmp(old.data, data, size);
  buffer_free(&old);
  return same;
}

static bool has_entry(const folder *out, const char *path) {
  return !faccessat(out->descriptor, path, F_OK, 0);
}

static void note(folder *out, const char *path, const char *difference) {
  pthread_mutex_lock(&out->noting);
  if (json_object_set_new_nocheck(out->differences, path, json_string(difference)))
    exit_out_of_memory();
  pthread_mutex_unlock(&out->noting);
}

static bool make_subfolder(const folder *out, const char *name) {
  return !mkdirat(out->descriptor, name, 0777) || errno == EEXIST;
}

// "" for a file at the top. The caller frees it.
static char *subfolder_of(const char *path) {
  const char *slash = strchr(path, '/');
  return new_string("%.*s", slash ? (int)(slash - path) : 0, path);
}

static int create_temporary(folder *out, const char *temporary) {
  const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  int file = openat(out->descriptor, temporary, flags, 0666);
  if (file >= 0 || errno != ENOENT || !make_subfolder(out, FOLDER_UNFINISHED)) return file;
  return openat(out->descriptor, temporary, flags, 0666);
}

static bool move_into_place(const folder *out, const char *temporary, const char *path) {
  if (!renameat(out->descriptor, temporary, out->descriptor, path)) return true;
  if (errno != ENOENT) return false;
  char *subfolder = subfolder_of(path);
  bool made = make_subfolder(out, subfolder);
  free(subfolder);
  return made && !renameat(out->descriptor, temporary, out->descriptor, path);
}

bool folder_write(folder *out, const char *path, const char *data, size_t size, failure *why) {
  if (holds(out, path, data, size)) return true;
  if (out->differences) {
    note(out, path, has_entry(out, path) ? "changed" : "missing");
    return true;
  }
  // Nothing is built from the manifest.
  if (strcmp(path, MANIFEST_FILE) != 0 && !remove_products(out, why)) return false;
  char *temporary = new_string("%s/%zu.part", FOLDER_UNFINISHED, out->temporaries++);
  int file = create_temporary(out, temporary);
  bool ok = (file >= 0 && write_fully(file, data, size)) || fail_on(out, "write", path, why);
  // A network file system reports a full disk only on closing.
  if (file >= 0 && close(file) && ok) ok = fail_on(out, "write", path, why);
  ok = ok && (move_into_place(out, temporary, path) || fail_on(out, "write", path, why));
  if (!ok) unlinkat(out->descriptor, temporary, 0);
  free(temporary);
  out->written += ok && strcmp(path, FOLDER_FILE_LIST) != 0;
  return ok;
}

static bool write_list(folder *out, failure *why) {
  json_t *paths = out->claimed;
  buffer text = {0};
  buffer_printf(&text, "%s\n", list_heading);
  for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at))
    buffer_printf(&text, "%s\n", json_object_iter_key(at));
  bool ok = folder_write(out, FOLDER_FILE_LIST, text.data, text.size, why);
  buffer_free(&text);
  return ok;
}

// Through a link we would write and remove outside the set.
static bool check_real_folder(const folder *out, const char *name, failure *why) {
  struct stat status;
  if (!*name || fstatat(out->descriptor, name, &status, AT_SYMLINK_NOFOLLOW) ||
      S_ISDIR(status.st_mode))
    return true;
  return fail_with(why, EXIT_BAD_INPUT, "%s/%s is a link or a file, where the set needs a folder",
                   out->path, name);
}

static bool check_path(const folder *out, const char *path, bool is_new, failure *why) {
  struct stat status;
  if (!is_plain_path(path))
    return fail_with(why, EXIT_BAD_INPUT, "'%s' cannot be the name of a set's file", path);
  char *subfolder = subfolder_of(path);
  bool real = check_real_folder(out, subfolder, why);
  free(subfolder);
  if (real && is_new && !fstatat(out->descriptor, path, &status, AT_SYMLINK_NOFOLLOW))
    return fail_with(why, EXIT_BAD_INPUT,
                     "%s/%s is in the way, and Tilesmith did not write it; move it, or choose "
                     "another folder",
                     out->path, path);
  return real;
}

static DIR *open_listing(const folder *out, const char *subfolder) {
  int descriptor = openat(out->descriptor, subfolder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return descriptor < 0 ? NULL : allocated(fdopendir(descriptor));
}

static void remove_temporaries(const folder *out) {
  DIR *left = open_listing(out, FOLDER_UNFINISHED);
  if (!left) return;
  for (struct dirent *entry; (entry = readdir(left));) {
    char *path = new_string("%s/%s", FOLDER_UNFINISHED, entry->d_name);
    if (!strcmp(entry->d_name + strspn(entry->d_name, "0123456789"), ".part"))
      unlinkat(out->descriptor, path, 0);
    free(path);
  }
  closedir(left);
}

static bool check_paths(const folder *out, json_t *paths, failure *why) {
  for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at)) {
    const char *path = json_object_iter_key(at);
    if (!check_path(out, path, !json_object_get(out->owned, path), why)) return false;
  }
  return true;
}

static bool remove_dropped(folder *out, failure *why) {
  for (void *at = json_object_iter(out->owned); at; at = json_object_iter_next(out->owned, at)) {
    const char *path = json_object_iter_key(at);
    if (json_object_get(out->claimed, path)) continue;
    if (!remove_products(out, why)) return false;
    if (!out->removed) make_subfolder(out, FOLDER_UNFINISHED); // a full disk must not stop this
    if (!unlinkat(out->descriptor, path, 0))
      ++out->removed;
    else if (errno != ENOENT)
      return fail_on(out, "remove", path, why);
    char *subfolder = subfolder_of(path);
    unlinkat(out->descriptor, subfolder, AT_REMOVEDIR); // succeeds once it is empty
    free(subfolder);
  }
  return true;
}

// Among the set's sources every file counts, and elsewhere a kernel's source, such as one of an
// architecture that was dropped. The rest is the user's, or was built.
static void note_foreign_files(folder *out, const char *subfolder) {
  bool has_sources = false;
  char *inside = new_string("%s/", subfolder);
  for (void *at = json_object_iter(out->claimed); at && !has_sources;
       at = json_object_iter_next(out->claimed, at))
    has_sources = !strncmp(json_object_iter_key(at), inside, strlen(inside));
  const char *pattern = has_sources && strcmp(subfolder, "obj") != 0 ? "*" : "*.hip";
  DIR *files = open_listing(out, subfolder);
  for (struct dirent *entry; files && (entry = readdir(files));) {
    char *path = new_string("%s%s", inside, entry->d_name);
    if (!fnmatch(pattern, entry->d_name, FNM_PERIOD) && !json_object_get(out->claimed, path) &&
        !json_object_get(out->owned, path))
      note(out, path, "foreign");
    free(path);
  }
  if (files) closedir(files);
  free(inside);
}

static void note_unclaimed_files(folder *out) {
  for (void *at = json_object_iter(out->owned); at; at = json_object_iter_next(out->owned, at)) {
    const char *path = json_object_iter_key(at);
    if (!json_object_get(out->claimed, path) && has_entry(out, path)) note(out, path, "extra");
  }
  if (has_entry(out, FOLDER_UNFINISHED)) note(out, FOLDER_UNFINISHED, "extra");
  DIR *top = open_listing(out, ".");
  for (struct dirent *entry; top && (entry = readdir(top));)
    if (*entry->d_name != '.') note_foreign_files(out, entry->d_name);
  if (top) closedir(top);
}

// Removing comes before writing, so that a smaller config can mend a set that filled the disk.
bool folder_begin(folder *out, failure *why) {
  if (out->differences) {
    note_unclaimed_files(out);
    return write_list(out, why);
  }
  if (!check_real_folder(out, FOLDER_UNFINISHED, why) || !check_paths(out, out->owned, why) ||
      !check_paths(out, out->claimed, why))
    return false;
  remove_temporaries(out);
  return remove_dropped(out, why) && write_list(out, why);
}

bool folder_finish(folder *out, failure *why) {
  return out->differences || !unlinkat(out->descriptor, FOLDER_UNFINISHED, AT_REMOVEDIR) ||
         errno == ENOENT || fail_on(out, "remove", FOLDER_UNFINISHED, why);
}

folder_changes folder_changes_made(const folder *out) {
  return (folder_changes){out->written, out->removed, out->outdated};
}

static int by_text(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *folder_differences(const folder *out) {
  json_t *noted = out->differences, *sorted = allocated(json_array());
  const char **paths = (const char **)allocate_zeroed(json_object_size(noted), sizeof(char *));
  size_t count = 0;
  for (void *at = json_object_iter(noted); at; at = json_object_iter_next(noted, at))
    paths[count++] = json_object_iter_key(at);
  qsort((void *)paths, count, sizeof *paths, by_text);
  for (size_t i = 0; i < count; ++i)
    json_array_append_new(sorted, json_pack("{sosO}", "file", json_string_nocheck(paths[i]),
                                            "difference", json_object_get(noted, paths[i])));
  free((void *)paths);
  return sorted;
}
