#include "gen/set/kernel_set.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/embedded.h"
#include "gen/base/files.h"
#include "gen/catalog/tuning.h"
#include "gen/config/lua_json.h"
#include "gen/config/own_operators.h"
#include "gen/config/rows.h"
#include "gen/set/build_record.h"
#include "gen/set/folder.h"
#include "gen/set/includes.h"
#include "gen/set/manifest.h"

enum { MAX_CODE_BYTES = 256 << 20 };

struct kernel_set {
  char *path;
  int descriptor;
  json_t *manifest;
  json_t *headers; // as all_includes takes them; NULL until they are needed
  build_records *records;
  pool *strings;
  ts_set registry;
  ts_target *targets;
  ts_definition *definitions;
  ts_instance *instances;
  const char **endings; // of each instance's code object
  buffer *code;
};

static bool load_manifest(kernel_set *set, failure *why) {
  buffer text = {0};
  json_error_t error;
  if (set->descriptor < 0)
    return fail_with(why, EXIT_BAD_INPUT, "cannot open the set %s: %s", set->path, strerror(errno));
  if (!faccessat(set->descriptor, FOLDER_UNFINISHED, F_OK, 0))
    return fail_with(why, EXIT_BAD_INPUT,
                     "%s is half generated: a run is under way, or was interrupted and must be "
                     "repeated",
                     set->path);
  if (!read_file_at(set->descriptor, MANIFEST_FILE, SIZE_MAX, &text))
    fail_with(why, EXIT_BAD_INPUT, "%s is not a generated set: cannot read its %s: %s", set->path,
              MANIFEST_FILE, strerror(errno));
  else if (!(set->manifest = json_loadb(text.data, text.size, 0, &error)))
    fail_with(why, EXIT_BAD_INPUT, "%s/%s:%d: %s; generate the set again", set->path, MANIFEST_FILE,
              error.line, error.text);
  buffer_free(&text);
  return set->manifest != NULL;
}

static bool check_format(const kernel_set *set, failure *why) {
  json_int_t format = json_integer_value(json_object_get(set->manifest, "format"));
  if (format > MANIFEST_FORMAT)
    return fail_with(why, EXIT_BAD_INPUT,
                     "%s/%s has format %" JSON_INTEGER_FORMAT
                     ", and this Tilesmith reads up to %d; upgrade Tilesmith",
                     set->path, MANIFEST_FILE, format, MANIFEST_FORMAT);
  if (format < 1 || !json_is_array(json_object_get(set->manifest, "instances")))
    return fail_with(why, EXIT_BAD_INPUT, "%s/%s is not the manifest of a Tilesmith set", set->path,
                     MANIFEST_FILE);
  return true;
}

static bool read_definitions(kernel_set *set, failure *why) {
  const json_t *entries = json_object_get(set->manifest, "definitions");
  size_t count = set->registry.definition_count = json_array_size(entries);
  set->registry.definitions = set->definitions = allocate_zeroed(count, sizeof *set->definitions);
  for (size_t i = 0; i < count; ++i)
    if (!read_definition(json_array_get(entries, i), set->strings, &set->definitions[i], why))
      return fail_within(why, "definition %zu", i + 1);
  return true;
}

static bool read_instances(kernel_set *set, failure *why) {
  size_t count = json_array_size(json_object_get(set->manifest, "instances"));
  set->registry.instance_count = count;
  set->registry.instances = set->instances = allocate_zeroed(count, sizeof *set->instances);
  set->endings = (const char **)allocate_zeroed(count, sizeof(char *));
  set->code = allocate_zeroed(count, sizeof *set->code);
  for (size_t i = 0; i < count; ++i)
    if (!read_instance(&set->registry, kernel_set_entry(set, i), set->strings, &set->instances[i],
                       why))
      return fail_within(why, "instance %zu", i + 1);
  return true;
}

static bool read_targets(kernel_set *set, failure *why) {
  const json_t *entries = json_object_get(set->manifest, "targets");
  size_t count = set->registry.target_count = json_array_size(entries);
  set->registry.targets = set->targets = allocate_zeroed(count, sizeof *set->targets);
  for (size_t t = 0; t < count; ++t) {
    target found;
    if (!read_target(json_array_get(entries, t), set->strings, &found, why))
      return fail_within(why, "target %zu", t + 1);
    set->targets[t] = found.row;
    for (size_t i = 0; i < set->registry.instance_count; ++i)
      if (set->instances[i].arch == found.row.arch) set->endings[i] = found.object;
  }
  for (size_t i = 0; i < set->registry.instance_count; ++i)
    if (!set->endings[i])
      return fail_with(why, EXIT_BAD_INPUT, "instance %zu: %s is not among the targets", i + 1,
                       set->instances[i].arch);
  return true;
}

static bool read_tuning(kernel_set *set, failure *why) {
  const json_t *rows = kernel_set_tuning(set);
  if (!json_array_size(rows)) return true;
  buffer text = {0};
  for (size_t i = 0; i < json_array_size(rows); ++i) {
    const char *row = json_string_value(json_array_get(rows, i));
    buffer_printf(&text, "%s\n", row ? row : "?");
  }
  tuning_table table = {0};
  const bool ok = tuning_table_parse(&table, "tuning", text.data, text.size, &set->registry, why);
  if (ok) free((void *)attach_tuning(&set->registry, &table));
  tuning_table_free(&table);
  buffer_free(&text);
  return ok;
}

static bool read_rows(kernel_set *set, failure *why) {
  const json_t *own = json_object_get(set->manifest, "operators");
  if (read_own_operators(own, set->strings, &set->registry, why) && read_definitions(set, why) &&
      read_instances(set, why) && read_targets(set, why) && read_tuning(set, why))
    return true;
  failure cause = *why;
  return fail_with(why, EXIT_BAD_INPUT, "%s/%s: %s; generate the set again", set->path,
                   MANIFEST_FILE, cause.message);
}

kernel_set *kernel_set_open_to_build(const char *folder_path, failure *why) {
  kernel_set *set = allocate_zeroed(1, sizeof *set);
  set->path = new_string("%s", folder_path);
  set->strings = pool_new();
  set->descriptor = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  set->records = build_records_open(set->descriptor, set->path);
  if (load_manifest(set, why) && check_format(set, why) && read_rows(set, why)) return set;
  kernel_set_close(set);
  return NULL;
}

kernel_set *kernel_set_open(const char *folder_path, failure *why) {
  kernel_set *set = kernel_set_open_to_build(folder_path, why);
  if (!set || check_libraries(set->records, text_member(set->manifest, "prefix"), why)) return set;
  kernel_set_close(set);
  return NULL;
}

void kernel_set_close(kernel_set *set) {
  if (!set) return;
  if (set->descriptor >= 0) close(set->descriptor);
  for (size_t i = 0; i < set->registry.instance_count; ++i)
    buffer_free(&set->code[i]);
  free(set->code);
  free((void *)set->endings);
  free((void *)set->registry.winners);
  free(set->instances);
  free(set->definitions);
  free_own_operators(&set->registry);
  free(set->targets);
  pool_free(set->strings);
  build_records_close(set->records);
  json_decref(set->headers);
  json_decref(set->manifest);
  free(set->path);
  free(set);
}

const ts_set *kernel_set_registry(const kernel_set *set) {
  return &set->registry;
}

const ts_instance *instance_named(const ts_set *registry, const char *arch, const char *name) {
  for (size_t i = 0; i < registry->instance_count; ++i) {
    const ts_instance *instance = &registry->instances[i];
    if (!strcmp(instance->name, name) && !strcmp(instance->arch, arch)) return instance;
  }
  return NULL;
}

const json_t *kernel_set_entry(const kernel_set *set, size_t instance) {
  return json_array_get(json_object_get(set->manifest, "instances"), instance);
}

const json_t *kernel_set_tuning(const kernel_set *set) {
  return json_object_get(set->manifest, "tuning");
}

size_t kernel_set_code_size(const kernel_set *set, size_t instance) {
  return set->code[instance].size;
}

// Drivers take a code object without its size, and would read past the end of a truncated one.
static bool is_whole_elf(const buffer *code) {
  Elf64_Ehdr header;
  if (code->size < sizeof header || memcmp(code->data, ELFMAG, SELFMAG) != 0) return false;
  memcpy(&header, code->data, sizeof header);
  return header.e_shoff <= code->size && header.e_phoff <= code->size &&
         (size_t)header.e_shnum * header.e_shentsize <= code->size - header.e_shoff &&
         (size_t)header.e_phnum * header.e_phentsize <= code->size - header.e_phoff;
}

static char *object_of(const kernel_set *set, size_t instance) {
  const ts_instance *row = &set->instances[instance];
  return new_string("%s/%s.%s", row->arch, row->name, set->endings[instance]);
}

bool kernel_set_read_object(const kernel_set *set, size_t instance, buffer *code, failure *why) {
  char *object = object_of(set, instance);
  bool ok = read_file_at(set->descriptor, object, MAX_CODE_BYTES, code);
  if (!ok && errno == ENOENT)
    fail_with(why, EXIT_BAD_INPUT, "%s/%s has not been compiled; run `tilesmith build`", set->path,
              object);
  else if (!ok)
    fail_with(why, EXIT_BAD_INPUT, "cannot read %s/%s: %s", set->path, object, strerror(errno));
  else if (!is_whole_elf(code))
    ok = fail_with(why, EXIT_BAD_INPUT, "%s/%s is damaged; run `tilesmith build`", set->path,
                   object);
  free(object);
  return ok;
}

static json_t *read_headers(const kernel_set *set) {
  json_t *headers = allocated(json_object());
  const json_t *paths = json_object_get(set->manifest, "headers");
  for (size_t i = 0; i < json_array_size(paths); ++i) {
    const char *path = json_string_value(json_array_get(paths, i));
    buffer text = {0};
    if (path && read_regular_file_at(set->descriptor, path, &text))
      json_object_set_new(headers, path, direct_includes(path, text.data));
    buffer_free(&text);
  }
  return headers;
}

json_t *kernel_set_sources(kernel_set *set, size_t instance) {
  if (!set->headers) set->headers = read_headers(set);
  char *path =
      new_string("%s/%s.hip", set->instances[instance].arch, set->instances[instance].name);
  buffer text = {0};
  read_regular_file_at(set->descriptor, path, &text);
  json_t *sources = all_includes(path, text.data, set->headers);
  json_array_insert_new(sources, 0, json_string(path));
  buffer_free(&text);
  free(path);
  return sources;
}

static bool read_current_object(kernel_set *set, size_t instance, buffer *code, failure *why) {
  char *object = object_of(set, instance);
  json_t *sources = kernel_set_sources(set, instance);
  const bool ok = kernel_set_read_object(set, instance, code, why) &&
                  check_code_object(set->records, object, code, sources, why);
  json_decref(sources);
  free(object);
  return ok;
}

// Whether the instance was built with this program's `asset`, if it has one.
static bool check_header(kernel_set *set, size_t instance, const char *asset, failure *why) {
  const embedded_file *ours = embedded_files, *const end = ours + embedded_file_count;
  while (ours < end && strcmp(ours->path, asset) != 0)
    ++ours;
  char *object = object_of(set, instance), *header = new_string("runtime/%s", basename(asset));
  const bool same =
      ours == end || was_built_with(set->records, object, header, ours->text) ||
      fail_with(why, EXIT_BAD_INPUT,
                "%s/%s is not this release's, so the set's kernels take other arguments than this "
                "program passes; generate it again with this release",
                set->path, header);
  free(object);
  free(header);
  return same;
}

bool kernel_set_check_arguments(kernel_set *set, failure *why) {
  bool ok = true;
  for (size_t i = 0; ok && i < set->registry.instance_count; ++i) {
    if (i && set->instances[i].op == set->instances[i - 1].op) continue;
    const ts_schema *schema = ts_operator_named(&set->registry, set->instances[i].op)->schema;
    ok = check_header(set, i, "runtime/core/kernel_args.h", why);
    for (const char *const *name = schema->kernel_headers; ok && name && *name; ++name) {
      char *asset = new_string("rendered/%s_kernel.h", *name);
      ok = check_header(set, i, asset, why);
      free(asset);
    }
  }
  return ok;
}

void kernel_set_remove_outdated(kernel_set *set) {
  remove_outdated_library(set->records, text_member(set->manifest, "prefix"));
  for (size_t i = 0; i < set->registry.instance_count; ++i) {
    buffer code = {0};
    failure outdated;
    char *object = object_of(set, i);
    if (!read_current_object(set, i, &code, &outdated)) unlinkat(set->descriptor, object, 0);
    free(object);
    buffer_free(&code);
  }
}

bool kernel_set_read_code(kernel_set *set, size_t instance, failure *why) {
  ts_instance *row = &set->instances[instance];
  buffer *code = &set->code[instance];
  if (row->code) return true;
  const bool ok =
      read_current_object(set, instance, code, why) && check_compiler(set->records, row->arch, why);
  if (ok)
    row->code = (const unsigned char *)code->data;
  else
    buffer_free(code);
  return ok;
}
