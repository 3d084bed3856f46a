#include "gen/config/stock.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "gen/base/files.h"
#include "gen/base/spelling.h"

typedef struct stock_kind {
  const char *noun, *folder, *ending;
} stock_kind;

static const stock_kind configs = {"config", "configs", ".lua"};
static const stock_kind tables = {"tuning table", "configs/tuning", ".txt"};

static int is_visible(const struct dirent *entry) {
  return *entry->d_name != '.';
}

static void refuse_name(const stock_kind *kind, const char *name, const char *const *names,
                        size_t count, failure *why) {
  buffer all = {0};
  for (size_t i = 0; i < count; ++i)
    buffer_printf(&all, "%s%s", i ? ", " : "", names[i]);
  fail_with(why, EXIT_BAD_INPUT, "no stock %s is named '%.100s'; did you mean '%s'? (stock: %s)",
            kind->noun, name, nearest_spelling(name, names, count), all.data);
  buffer_free(&all);
}

static char *stock_file(const stock_kind *kind, const char *name, failure *why) {
  char *folder = shipped_file(kind->folder, "share/tilesmith"), *path = NULL;
  struct dirent **entries = NULL;
  int found = scandir(folder, &entries, is_visible, alphasort);
  size_t entry_count = found > 0 ? (size_t)found : 0, count = 0;
  const char **names = (const char **)allocate_zeroed(entry_count, sizeof(char *));
  for (size_t i = 0; i < entry_count; ++i) {
    char *ending = strrchr(entries[i]->d_name, '.');
    if (!ending || strcmp(ending, kind->ending) != 0) continue;
    *ending = 0;
    names[count++] = entries[i]->d_name;
    if (!path && !strcmp(entries[i]->d_name, name))
      path = new_string("%s/%s%s", folder, name, kind->ending);
  }
  if (!count)
    fail_with(why, EXIT_BAD_INPUT,
              "cannot find the stock %s '%.100s': this program has neither %s/ beside it "
              "nor ../share/tilesmith/%s/",
              kind->noun, name, kind->folder, kind->folder);
  else if (!path)
    refuse_name(kind, name, names, count, why);
  for (size_t i = 0; i < entry_count; ++i)
    free(entries[i]);
  free((void *)entries);
  free((void *)names);
  free(folder);
  return path;
}

// A user's own file wins over a stock name, but not the set `full` or the program `gemm`.
static char *locate(const stock_kind *kind, const char *name_or_path, failure *why) {
  struct stat status;
  bool exists = !stat(name_or_path, &status);
  if (!strpbrk(name_or_path, "./") && (!exists || status.st_mode & S_IXUSR)) {
    char *path = stock_file(kind, name_or_path, why);
    if (path || !exists) return path;
  }
  return new_string("%s", name_or_path);
}

char *stock_config(const char *name, failure *why) {
  return stock_file(&configs, name, why);
}

char *locate_config(const char *name_or_path, failure *why) {
  return locate(&configs, name_or_path, why);
}

char *locate_tuning(const char *name_or_path, failure *why) {
  return locate(&tables, name_or_path, why);
}

static int is_lua_file(const struct dirent *entry) {
  return !fnmatch("*.lua", entry->d_name, FNM_PERIOD);
}

static void add_family_file(json_t *files, const char *path, bool is_embedded) {
  json_array_append_new(
      files, json_pack("{sosb}", "path", json_string_nocheck(path), "is_embedded", is_embedded));
}

json_t *stock_families(const assets *sources) {
  json_t *files = allocated(json_array());
  char *folder = shipped_file("configs/models", "share/tilesmith");
  struct dirent **entries = NULL;
  const int count = scandir(folder, &entries, is_lua_file, alphasort);
  for (int i = 0; i < count; ++i) {
    char *path = new_string("%s/%s", folder, entries[i]->d_name);
    add_family_file(files, path, false);
    free(path);
    free(entries[i]);
  }
  for (size_t i = 0; count <= 0 && i < sources->count; ++i)
    if (!fnmatch("configs/models/*", sources->files[i].path, 0))
      add_family_file(files, sources->files[i].path, true);
  free((void *)entries);
  free(folder);
  return files;
}
