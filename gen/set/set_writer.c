#include "gen/set/set_writer.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/catalog/narrow.h"
#include "gen/catalog/tuning.h"
#include "gen/config/lua_json.h"
#include "gen/config/script.h"
#include "gen/set/build_record.h"
#include "gen/set/indent.h"
#include "gen/set/kernel_headers.h"
#include "gen/set/manifest.h"

// Assets that a set carries unchanged.
static const struct {
  const char *pattern, *prefix;
} copies[] = {{"LICENSE", ""},
              {"runtime/*.[ch]", "runtime/"},
              {"templates/set/*.sh", ""},
              {"templates/set/CMakeLists.txt", ""},
              {"templates/*.h", "include/"}};

// What a set with a prefix has before the text of these copies.
static const struct {
  const char *pattern, *text;
} preambles[] = {
    {"runtime/*.c", "#include \"tilesmith_prefix.h\"\n"},
    {"runtime/tilesmith.h", "#ifndef TS_KEEP_NAMES\n#include \"tilesmith_prefix.h\"\n#endif\n"}};

typedef struct writer {
  folder *out;
  const config *source;
  const catalog *all;
  const set_options *options;
  char **manifest_lines; // one for each instance
  json_t *targets;       // those with instances
  json_t *runtime;       // the names of its .c files, without the ending
  json_t *declaring;     // the runtime's headers
  json_t *copied;        // by its place, the text of each file that no template gives
  json_t *operators;     // see render.set in gen/lua/schema/render.lua
  json_t *rendered;      // pairs of a template in templates/set/ and its place
  json_t *winners;       // the registry's
  json_t *tuning;        // the same as a table's rows, for the manifest
  json_t *contents;      // the `set` of the templates in templates/set/
  kernel_headers headers;
  bool has_predicted_rows;
} writer;

// False for a file in the folder of an operator that the set does not link.
static bool is_needed(const writer *w, const char *asset) {
  const char *folder = strstr(asset, "/ops/");
  const json_t *linked = json_object_get(w->operators, "linked");
  bool needed = !folder || !strchr(folder += strlen("/ops/"), '/');
  for (size_t i = 0; !needed && i < json_array_size(linked); ++i) {
    const char *name = json_string_value(json_array_get(linked, i));
    needed = !strncmp(folder, name, strlen(name)) && folder[strlen(name)] == '/';
  }
  return needed;
}

// Where the set has this asset, or NULL. The caller frees it.
static char *place_of_copy(const writer *w, const char *asset) {
  for (size_t i = 0; is_needed(w, asset) && i < sizeof copies / sizeof *copies; ++i)
    if (!fnmatch(copies[i].pattern, asset, 0))
      return new_string("%s%s", copies[i].prefix, basename(asset));
  return NULL;
}

static bool add_copy(writer *w, const char *place, const char *text, size_t size, failure *why) {
  if (json_object_get(w->copied, place))
    return fail_with(why, EXIT_BAD_INPUT, "two files would both be the set's %s; rename one",
                     place);
  json_object_set_new(w->copied, place, json_stringn_nocheck(text, size));
  return true;
}

// The assets that the set needs, and the files that were rendered for its operators.
static bool gather_copies(writer *w, failure *why) {
  const json_t *files = json_object_get(w->operators, "files");
  bool ok = true;
  for (size_t i = 0; ok && i < w->source->sources.count; ++i) {
    const embedded_file *file = &w->source->sources.files[i];
    char *place = place_of_copy(w, file->path);
    ok = !place || add_copy(w, place, file->text, file->size, why);
    free(place);
  }
  for (size_t i = 0; ok && i < json_array_size(files); ++i) {
    const char *text = text_member(json_array_get(files, i), "text");
    char *place = new_string("runtime/%s", text_member(json_array_get(files, i), "path"));
    ok = add_copy(w, place, text, strlen(text), why);
    free(place);
  }
  return ok;
}

static void claim_copy(writer *w, const char *place) {
  folder_claim(w->out, "%s", place);
  if (!fnmatch("runtime/*.h", place, 0)) json_array_append_new(w->declaring, json_string(place));
  if (!fnmatch("runtime/*.c", place, 0)) {
    size_t stem = strlen(basename(place)) - strlen(".c");
    folder_claim(w->out, "obj/%.*s.o", (int)stem, basename(place));
    json_array_append_new(w->runtime, json_stringn(basename(place), stem));
  }
}

// Device headers that no kernel includes are dropped.
static void claim_copies(writer *w) {
  const char *place;
  json_t *text;
  void *next;
  json_object_foreach_safe(w->copied, next, place, text) {
    if (fnmatch("include/*", place, 0) || is_included(&w->headers, place))
      claim_copy(w, place);
    else
      json_object_del(w->copied, place);
  }
}

static bool render_operators_job(void *context, size_t index, lua_State *lua, failure *why) {
  writer *w = context;
  json_t *used = allocated(json_object());
  for (index = 0; index < w->all->count; ++index)
    json_object_set_new(used, w->all->instances[index].row.op, json_true());
  w->operators = script_call(lua, "schema.render", "set", json_pack("[o]", used), why);
  return w->operators != NULL;
}

static void claim_rendered(writer *w, const char *template, const char *place) {
  folder_claim(w->out, "%s", place);
  json_array_append_new(w->rendered, json_pack("[ss]", template, place));
}

static void claim_files(writer *w) {
  const char *prefix = w->options->prefix;
  folder_claim(w->out, MANIFEST_FILE);
  for (int kind = 0; kind < LIBRARY_KINDS; ++kind) {
    char *library = library_name(prefix, kind);
    folder_claim_product(w->out, library);
    free(library);
  }
  folder_claim(w->out, REGISTRY_OBJECT);
  folder_claim(w->out, LIBRARY_RECORD);
  claim_rendered(w, "set/registry.c.in", "registry.c");
  claim_rendered(w, "set/build.ninja.in", "build.ninja");
  claim_rendered(w, "set/contents.cmake.in", "contents.cmake");
  if (*prefix) {
    char *own_header = new_string("runtime/%stilesmith.h", prefix);
    claim_rendered(w, "set/prefix.h.in", "runtime/tilesmith_prefix.h");
    claim_rendered(w, "set/prefixed_calls.h.in", own_header);
    free(own_header);
  }
  claim_copies(w);
  const target *current = NULL;
  for (size_t i = 0; i < w->all->count; ++i) {
    const ts_instance *row = &w->all->instances[i].row;
    if (!current || current->row.arch != row->arch) {
      current = config_target(w->source, row->arch);
      json_array_append_new(w->targets, target_json(current));
      folder_claim(w->out, "obj/compile-%s.sh", row->arch);
      folder_claim(w->out, "obj/compile-%s.memo", row->arch);
      folder_claim(w->out, "obj/compile-%s.d", row->arch);
    }
    folder_claim(w->out, "%s/%s.hip", row->arch, row->name);
    folder_claim(w->out, "%s/%s.%s", row->arch, row->name, current->object);
    folder_claim(w->out, "%s/%s.%s" RECORD_ENDING, row->arch, row->name, current->object);
  }
}

static bool write_copy(writer *w, const char *place, const char *text, size_t size, failure *why) {
  buffer whole = {0};
  for (size_t i = 0; *w->options->prefix && i < sizeof preambles / sizeof *preambles; ++i)
    if (!fnmatch(preambles[i].pattern, place, 0)) buffer_printf(&whole, "%s", preambles[i].text);
  buffer_append(&whole, text, size);
  bool ok = folder_write(w->out, place, whole.data, whole.size, why);
  buffer_free(&whole);
  return ok;
}

static bool write_copies(writer *w, failure *why) {
  const char *place;
  json_t *text;
  json_object_foreach(w->copied, place, text) {
    if (!write_copy(w, place, json_string_value(text), json_string_length(text), why)) return false;
  }
  return true;
}

static bool write_instance_job(void *context, size_t index, lua_State *lua, failure *why) {
  writer *w = context;
  const instance *item = &w->all->instances[index];
  json_t *rendered = render_instance(w->all, item, lua, why);
  if (!rendered) return false;
  json_t *entry = instance_json(w->all->names, &item->row),
         *facts = json_object_get(rendered, "facts");
  if (facts) json_object_set(entry, "facts", facts);
  w->manifest_lines[index] = canonical_json(entry);
  buffer text = {0};
  reindent(text_member(rendered, "source"), &text);
  char *path = new_string("%s/%s.hip", item->row.arch, item->row.name);
  bool ok = w->manifest_lines[index]
                ? folder_write(w->out, path, text.data, text.size, why)
                : fail_with(why, EXIT_BAD_INPUT, "the plan of %s has text that is not UTF-8", path);
  free(path);
  buffer_free(&text);
  json_decref(entry);
  json_decref(rendered);
  return ok;
}

// Takes over `initialiser` and `entry`, and returns the latter.
static json_t *with_initialiser(json_t *entry, char *initialiser) {
  json_object_set_new(entry, "initialiser", json_string(initialiser));
  free(initialiser);
  return entry;
}

static void describe_tuning(writer *w) {
  w->winners = json_array(), w->tuning = json_array();
  if (!w->options->tuning || !w->options->tuning->count) return;
  ts_set registry = catalog_registry(w->all, w->source);
  const tuning_row **sources = attach_tuning(&registry, w->options->tuning);
  for (size_t i = 0; i < registry.winner_count; ++i) {
    buffer row = {0};
    print_tuning_fields(&row, sources[i]);
    w->has_predicted_rows |= sources[i]->predicted;
    json_array_append_new(w->tuning, json_string(row.data));
    json_t *entry = json_pack("{ss}", "comment", row.data);
    json_array_append_new(w->winners,
                          with_initialiser(entry, winner_initialiser(&registry.winners[i])));
    buffer_free(&row);
  }
  free((void *)sources);
  catalog_registry_free(&registry);
}

static json_t *describe_contents(const writer *w) {
  json_t *targets = json_array(), *definitions = json_array(), *instances = json_array();
  for (size_t i = 0; i < json_array_size(w->targets); ++i) {
    const target *on = config_target(w->source, text_member(json_array_get(w->targets, i), "arch"));
    json_array_append_new(targets, with_initialiser(target_json(on), target_initialiser(&on->row)));
  }
  for (size_t i = 0; i < w->source->names.definition_count; ++i)
    json_array_append_new(
        definitions,
        with_initialiser(json_object(), definition_initialiser(&w->source->names.definitions[i])));
  for (size_t i = 0; i < w->all->count; ++i) {
    const ts_instance *row = &w->all->instances[i].row;
    json_t *entry = json_pack("{sssssssO}", "name", row->name, "arch", row->arch, "object",
                              config_target(w->source, row->arch)->object, "headers",
                              json_array_get(w->headers.list_names, i));
    json_array_append_new(instances,
                          with_initialiser(entry, instance_initialiser(w->all->names, row)));
  }
  return allocated(json_pack("{sosososOsOsOsOsOss}", "targets", targets, "definitions", definitions,
                             "instances", instances, "winners", w->winners, "runtime", w->runtime,
                             "header_lists", w->headers.lists, "declaring", w->declaring, "texts",
                             w->copied, "prefix", w->options->prefix));
}

static bool write_rendered_job(void *context, size_t index, lua_State *lua, failure *why) {
  writer *w = context;
  const json_t *pair = json_array_get(w->rendered, index);
  const char *place = json_string_value(json_array_get(pair, 1));
  json_t *arguments = json_pack("[O{sO}]", json_array_get(pair, 0), "set", w->contents);
  json_t *text = script_call(lua, "host.template", "render", arguments, why);
  bool ok =
      text && folder_write(w->out, place, json_string_value(text), json_string_length(text), why);
  json_decref(text);
  return ok;
}

static void append_list(buffer *text, const char *name, const json_t *list) {
  buffer_printf(text, "  \"%s\": [", name);
  for (size_t i = 0; i < json_array_size(list); ++i) {
    char *line = allocated(canonical_json(json_array_get(list, i)));
    buffer_printf(text, "%s\n    %s", i ? "," : "", line);
    free(line);
  }
  buffer_printf(text, "\n  ],\n");
}

// One item a line, so that a vendored set gives short diffs.
static bool write_manifest(const writer *w, failure *why) {
  buffer text = {0};
  json_t *definitions = json_array();
  for (size_t i = 0; i < w->source->names.definition_count; ++i)
    json_array_append_new(definitions, definition_json(&w->source->names.definitions[i]));
  buffer_printf(&text, "{\n  \"format\": %d,\n  \"generator\": \"%s\",\n",
                w->has_predicted_rows ? MANIFEST_FORMAT : FIRST_MANIFEST_FORMAT, TS_VERSION);
  if (*w->options->prefix) buffer_printf(&text, "  \"prefix\": \"%s\",\n", w->options->prefix);
  char *made_from = w->options->made_from ? canonical_json(w->options->made_from) : NULL;
  if (made_from) buffer_printf(&text, "  \"made_from\": %s,\n", made_from);
  free(made_from);
  append_list(&text, "targets", w->targets);
  append_list(&text, "definitions", definitions);
  const json_t *own = json_object_get(w->operators, "own");
  if (json_array_size(own)) append_list(&text, "operators", own);
  append_list(&text, "headers", w->headers.all);
  if (json_array_size(w->tuning)) append_list(&text, "tuning", w->tuning);
  buffer_printf(&text, "  \"instances\": [");
  for (size_t i = 0; i < w->all->count; ++i)
    buffer_printf(&text, "%s\n    %s", i ? "," : "", w->manifest_lines[i]);
  buffer_printf(&text, "\n  ]\n}\n");
  bool ok = folder_write(w->out, MANIFEST_FILE, text.data, text.size, why);
  buffer_free(&text);
  json_decref(definitions);
  return ok;
}

bool choose_prefix(set_options *options, const char *name, failure *why) {
  size_t length = strlen(name);
  if (length && name[length - 1] == '_') --length;
  bool valid = isalpha((unsigned char)*name) && length <= MAX_PREFIX_LENGTH;
  for (size_t i = 0; valid && i < length; ++i)
    valid = isalnum((unsigned char)name[i]) || name[i] == '_';
  if (!valid)
    return fail_with(why, EXIT_BAD_INPUT,
                     "the prefix '%.100s' cannot begin a C name: it takes a letter, then letters, "
                     "digits and underscores, %d in all",
                     name, MAX_PREFIX_LENGTH);
  (void)snprintf(options->prefix, sizeof options->prefix, "%.*s_", (int)length, name);
  return true;
}

bool write_set(folder *out, const config *source, const catalog *all, const set_options *options,
               workers *team, failure *why) {
  writer w = {.out = out, .source = source, .all = all, .options = options};
  w.manifest_lines = (char **)allocate_zeroed(all->count, sizeof(char *));
  w.targets = json_array(), w.runtime = json_array();
  w.declaring = json_array(), w.rendered = json_array(), w.copied = json_object();
  describe_tuning(&w);
  bool ok = workers_run(team, "rendering", 1, render_operators_job, &w, why) &&
            gather_copies(&w, why) && find_kernel_headers(&w.headers, all, w.copied, team, why);
  if (ok) claim_files(&w);
  ok = ok && folder_begin(out, why) && write_copies(&w, why) &&
       workers_run(team, "writing", all->count, write_instance_job, &w, why) &&
       write_manifest(&w, why);
  for (size_t i = 0; i < all->count; ++i)
    free(w.manifest_lines[i]);
  free((void *)w.manifest_lines);
  if (ok) w.contents = describe_contents(&w);
  ok = ok &&
       workers_run(team, "writing", json_array_size(w.rendered), write_rendered_job, &w, why) &&
       folder_finish(out, why);
  json_decref(w.targets);
  json_decref(w.runtime);
  kernel_headers_free(&w.headers);
  json_decref(w.declaring);
  json_decref(w.copied);
  json_decref(w.operators);
  json_decref(w.rendered);
  json_decref(w.winners);
  json_decref(w.tuning);
  json_decref(w.contents);
  return ok;
}
