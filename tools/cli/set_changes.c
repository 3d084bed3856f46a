#include "tools/cli/set_changes.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/files.h"
#include "gen/base/json_line.h"
#include "gen/config/lua_json.h"
#include "gen/config/rows.h"

enum { MAX_SOURCE_BYTES = 64 << 20 };

typedef struct comparison {
  compared_set old, new;
  json_t *changes;
} comparison;

// Takes `details`, which may be NULL.
static void add_change(comparison *c, const char *change, const char *kind, const char *arch,
                       const char *name, json_t *details) {
  json_array_append_new(c->changes,
                        json_pack("{ssssss*soso*}", "change", change, "kind", kind, "arch", arch,
                                  "name", json_text(name), "details", details));
}

// `old` and `new` are NULL where that set lacks the field.
static void compare_fields(const char *path, json_t *old, json_t *new, json_t *details) {
  if (json_equal(old, new)) return;
  if (!json_is_object(old) || !json_is_object(new)) {
    json_array_append_new(details, json_pack("{sssO?sO?}", "field", path, "old", old, "new", new));
    return;
  }
  json_t *both = allocated(json_copy(old)), *value;
  const char *key;
  json_object_update_missing(both, new);
  json_object_foreach(both, key, value) {
    char *longer = new_string("%s%s%s", path, *path ? "." : "", key);
    compare_fields(longer, json_object_get(old, key), json_object_get(new, key), details);
    free(longer);
  }
  json_decref(both);
}

static bool read_in(compared_set set, const char *name, buffer *into) {
  char *path = new_string("%s/%s", set.path, name);
  const bool read = read_file_at(AT_FDCWD, path, MAX_SOURCE_BYTES, into);
  free(path);
  return read;
}

// A set may be shipped without its sources, so a missing one does not differ.
static bool text_differs(const comparison *c, const char *name) {
  buffer old = {0}, new = {0};
  const bool differs =
      read_in(c->old, name, &old) && read_in(c->new, name, &new) &&
      (old.size != new.size || (old.size && memcmp(old.data, new.data, old.size) != 0));
  buffer_free(&old);
  buffer_free(&new);
  return differs;
}

// Both are objects of one kind's entries by name, and are taken. `arch` is NULL for what all share.
static void compare_entries(comparison *c, const char *kind, const char *arch, json_t *old,
                            json_t *new) {
  const char *name;
  json_t *entry;
  json_object_foreach(old, name, entry) {
    if (!json_object_get(new, name)) add_change(c, "removed", kind, arch, name, NULL);
  }
  json_object_foreach(new, name, entry) {
    json_t *before = json_object_get(old, name);
    if (!before) {
      add_change(c, "added", kind, arch, name, NULL);
      continue;
    }
    json_t *details = json_array();
    char *source = !strcmp(kind, "instance") ? new_string("%s/%s.hip", arch, name)
                   : !strcmp(kind, "file")   ? new_string("%s", name)
                                             : NULL;
    if (source && text_differs(c, source))
      json_array_append_new(details, json_pack("{ss}", "field", "source"));
    free(source);
    compare_fields("", before, entry, details);
    if (json_array_size(details))
      add_change(c, "changed", kind, arch, name, details);
    else
      json_decref(details);
  }
  json_decref(old);
  json_decref(new);
}

// These give rows as this release reads them, so that a newer manifest's format is no change.

static json_t *instances_of(compared_set set, const char *arch) {
  const ts_set *registry = kernel_set_registry(set.files);
  json_t *named = json_object();
  for (size_t i = 0; i < registry->instance_count; ++i) {
    const ts_instance *row = &registry->instances[i];
    if (!strcmp(row->arch, arch))
      json_object_set_new(named, row->name, instance_json(registry, row));
  }
  return named;
}

static json_t *target_of(compared_set set, const char *arch) {
  const ts_set *registry = kernel_set_registry(set.files);
  json_t *named = json_object();
  for (size_t t = 0; t < registry->target_count; ++t)
    if (!strcmp(registry->targets[t].arch, arch))
      json_object_set_new(named, arch,
                          target_json(&(target){.row = registry->targets[t], .object = ""}));
  return named;
}

static json_t *definitions_of(compared_set set) {
  const ts_set *registry = kernel_set_registry(set.files);
  json_t *named = json_object();
  for (size_t i = 0; i < registry->definition_count; ++i) {
    const ts_definition *row = &registry->definitions[i];
    char *name = new_string("%s %s", row->kind, row->name);
    json_object_set_new(named, name, definition_json(row));
    free(name);
  }
  return named;
}

static json_t *tuning_of(compared_set set, const char *arch) {
  const json_t *rows = kernel_set_tuning(set.files);
  json_t *named = json_object();
  for (size_t i = 0; i < json_array_size(rows); ++i) {
    const char *row = json_string_value(json_array_get(rows, i));
    if (!strncmp(row, arch, strlen(arch)) && row[strlen(arch)] == ' ')
      json_object_set_new(named, row, json_object());
  }
  return named;
}

// NULL if the set has no such folder.
static json_t *files_of(compared_set set, const char *folder) {
  char *path = new_string("%s/%s", set.path, folder);
  struct dirent **entries = NULL;
  const int count = scandir(path, &entries, NULL, alphasort);
  json_t *named = count < 0 ? NULL : json_object();
  for (int i = 0; i < count; ++i) {
    char *name = new_string("%s/%s", folder, entries[i]->d_name);
    if (*entries[i]->d_name != '.') json_object_set_new(named, name, json_object());
    free(name);
    free(entries[i]);
  }
  free((void *)entries);
  free(path);
  return named;
}

static void compare_folder(comparison *c, const char *folder) {
  json_t *old = files_of(c->old, folder), *new = files_of(c->new, folder);
  if (old && new) compare_entries(c, "file", NULL, json_incref(old), json_incref(new));
  json_decref(old);
  json_decref(new);
}

json_t *list_set_changes(compared_set old, compared_set new, const char *const *archs) {
  comparison c = {old, new, allocated(json_array())};
  compare_entries(&c, "definition", NULL, definitions_of(old), definitions_of(new));
  compare_folder(&c, "include");
  compare_folder(&c, "runtime");
  for (; *archs; ++archs) {
    compare_entries(&c, "target", *archs, target_of(old, *archs), target_of(new, *archs));
    compare_entries(&c, "instance", *archs, instances_of(old, *archs), instances_of(new, *archs));
    compare_entries(&c, "tuning", *archs, tuning_of(old, *archs), tuning_of(new, *archs));
  }
  return c.changes;
}
