#include "gen/set/build_record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "gen/base/checksum.h"
#include "gen/base/files.h"

// As templates/set/registry.c.in has it.
static const char library_heading[] = "Tilesmith built this from\n";

struct build_records {
  int folder;
  const char *path;
  json_t *lines; // by file: its line in a record of the present, or "" if it is missing
};

char *library_name(const char *prefix, int kind) {
  return new_string("lib%stilesmith.%s", prefix, kind ? "a" : "so");
}

build_records *build_records_open(int set_descriptor, const char *set_path) {
  build_records *records = allocate_zeroed(1, sizeof *records);
  *records = (build_records){set_descriptor, set_path, allocated(json_object())};
  return records;
}

void build_records_close(build_records *records) {
  json_decref(records->lines);
  free(records);
}

// What POSIX's `cksum NAME` prints. The caller frees it.
static char *checksum_line(const buffer *contents, const char *name) {
  return new_string("%" PRIu32 " %zu %s", checksum(contents), contents->size, name);
}

static const char *present_line(build_records *records, const char *name) {
  if (!json_object_get(records->lines, name)) {
    buffer contents = {0};
    char *line = read_regular_file_at(records->folder, name, &contents)
                     ? checksum_line(&contents, name)
                     : NULL;
    json_object_set_new_nocheck(records->lines, name, json_string_nocheck(line ? line : ""));
    free(line);
    buffer_free(&contents);
  }
  return json_string_value(json_object_get(records->lines, name));
}

// The next file of a record that has changed, or NULL. It cuts up the text, and advances `rest`.
static const char *next_changed(build_records *records, char **rest) {
  for (const char *line; (line = strsep(rest, "\n"));) {
    const char *space = strrchr(line, ' '), *now = space ? present_line(records, space + 1) : "";
    if (*now && strcmp(now, line) != 0) return space + 1;
  }
  return NULL;
}

static bool is_current(const build_records *records, const char *built, const char *changed,
                       failure *why) {
  return !changed || fail_with(why, EXIT_BAD_INPUT, "%s/%s is older than %s; run `tilesmith build`",
                               records->path, built, changed);
}

// NULL if there is none. The caller frees it.
static char *record_in_library(const build_records *records, const char *name) {
  struct stat status;
  const int file = openat(records->folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return NULL;
  const size_t size = fstat(file, &status) ? 0 : (size_t)status.st_size;
  char *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  close(file);
  if (bytes == MAP_FAILED) return NULL;
  const char *text = memmem(bytes, size, library_heading, strlen(library_heading));
  if (text) text += strlen(library_heading);
  char *record = text ? allocated(strndup(text, size - (size_t)(text - bytes))) : NULL;
  munmap(bytes, size);
  return record;
}

bool check_libraries(build_records *records, const char *prefix, failure *why) {
  bool ok = true;
  for (int kind = 0; ok && kind < LIBRARY_KINDS; ++kind) {
    char *name = library_name(prefix, kind), *record = record_in_library(records, name);
    char *rest = record;
    ok = is_current(records, name, next_changed(records, &rest), why);
    free(record);
    free(name);
  }
  return ok;
}

static bool is_newer(const build_records *records, const char *name, struct timespec than) {
  struct stat status;
  return !fstatat(records->folder, name, &status, 0) &&
         (status.st_mtim.tv_sec > than.tv_sec ||
          (status.st_mtim.tv_sec == than.tv_sec && status.st_mtim.tv_nsec > than.tv_nsec));
}

static bool check_date(const build_records *records, const char *object, const json_t *sources,
                       failure *why) {
  struct stat status = {0};
  fstatat(records->folder, object, &status, 0);
  for (size_t i = 0; i < json_array_size(sources); ++i) {
    const char *input = json_string_value(json_array_get(sources, i));
    if (is_newer(records, input, status.st_mtim)) return is_current(records, object, input, why);
  }
  return true;
}

bool check_code_object(build_records *records, const char *object, const buffer *code,
                       const json_t *sources, failure *why) {
  char *name = new_string("%s" RECORD_ENDING, object), *line = checksum_line(code, object);
  buffer record = {0};
  // The object's own line comes last. Without it the record is that of an earlier object.
  char *own =
      read_regular_file_at(records->folder, name, &record) ? strstr(record.data, line) : NULL;
  char *rest = record.data;
  if (own) *own = 0;
  const bool ok = own ? is_current(records, object, next_changed(records, &rest), why)
                      : check_date(records, object, sources, why);
  buffer_free(&record);
  free(line);
  free(name);
  return ok;
}

bool was_built_with(build_records *records, const char *object, const char *name,
                    const char *text) {
  char *line = checksum_line(&(buffer){.data = (char *)text, .size = strlen(text)}, name);
  char *path = new_string("%s" RECORD_ENDING, object);
  const char *now = present_line(records, name);
  buffer record = {0};
  const bool same =
      *now ? !strcmp(now, line)
           : read_regular_file_at(records->folder, path, &record) && strstr(record.data, line);
  buffer_free(&record);
  free(path);
  free(line);
  return same;
}

// The rest of the line of find-compiler.sh's memo that has this beginning, or "".
static char *memo_entry(const buffer *memo, const char *beginning) {
  const char *found = memo->data ? strstr(memo->data, beginning) : NULL;
  const char *value = found ? found + strlen(beginning) : "";
  return new_string("%.*s", (int)strcspn(value, "\n"), value);
}

static bool is_this_place(const build_records *records, const char *place) {
  struct utsname machine;
  struct stat status;
  if (uname(&machine) || fstatat(records->folder, "obj", &status, 0)) return false;
  char *here = new_string("%s %ju", machine.nodename, (uintmax_t)status.st_ino);
  const bool same = !strcmp(here, place);
  free(here);
  return same;
}

// `entry` is "SIZE DATE PATH". Returns the path if that file is now another.
static const char *changed_program(const build_records *records, const char *entry) {
  const char *date = strchr(entry, ' '), *path = date ? strchr(date + 1, ' ') : NULL;
  struct stat status;
  if (!path) return NULL;
  ++path;
  if (fstatat(records->folder, path, &status, 0)) return NULL;
  char *now = new_string("%jd %jd.%09ld %s", (intmax_t)status.st_size,
                         (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec, path);
  const bool same = !strcmp(now, entry);
  free(now);
  return same ? NULL : path;
}

bool check_compiler(const build_records *records, const char *arch, failure *why) {
  char *name = new_string("obj/compile-%s.memo", arch);
  buffer memo = {0};
  read_regular_file_at(records->folder, name, &memo);
  char *place = memo_entry(&memo, "\nplace "), *compiler = memo_entry(&memo, "\ncompiler ");
  const bool ok = !is_this_place(records, place) ||
                  is_current(records, arch, changed_program(records, compiler), why);
  free(compiler);
  free(place);
  buffer_free(&memo);
  free(name);
  return ok;
}

static void remove_runtime_objects(const build_records *records, const char *record) {
  static const char folder[] = " runtime/";
  for (const char *at = record; (at = strstr(at, folder));) {
    at += strlen(folder);
    const int stem = (int)strcspn(at, "./\n");
    char *object = new_string("obj/%.*s.o", stem, at);
    if (!strncmp(at + stem, ".c\n", strlen(".c\n"))) unlinkat(records->folder, object, 0);
    free(object);
  }
}

void remove_outdated_library(build_records *records, const char *prefix) {
  buffer record = {0};
  bool outdated = false, runtime_changed = false;
  read_regular_file_at(records->folder, LIBRARY_RECORD, &record);
  char *copy = new_string("%s", record.data ? record.data : ""), *rest = copy;
  for (const char *changed; (changed = next_changed(records, &rest)); outdated = true)
    runtime_changed |= !strncmp(changed, "runtime/", strlen("runtime/"));
  if (runtime_changed && record.data) remove_runtime_objects(records, record.data);
  failure cause;
  if (outdated) unlinkat(records->folder, REGISTRY_OBJECT, 0);
  if (outdated || !check_libraries(records, prefix, &cause))
    for (int kind = 0; kind < LIBRARY_KINDS; ++kind) {
      char *name = library_name(prefix, kind);
      if (!strchr(name, '/')) unlinkat(records->folder, name, 0);
      free(name);
    }
  free(copy);
  buffer_free(&record);
}
