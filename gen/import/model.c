#include "gen/import/model.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "gen/base/text.h"
#include "gen/config/lua_json.h"
#include "gen/config/sandbox.h"
#include "gen/config/stock.h"
#include "gen/import/model_json.h"
#include "gen/import/safetensors.h"
#include "gen/import/words.h"
#include "gen/problem/problem_syntax.h"

#define CONFIG_NAME "config.json"
#define MODEL_LIMITS ((sandbox_limits){.cpu_milliseconds = 20000, .memory_bytes = 1 << 30})

// ---- The checkpoint's files

// What stands before "config.json" in the path, and so before the names of the checkpoint's other
// files: its folder, or more where several models share one. NULL for a file of another name.
static char *path_prefix(const char *path) {
  const size_t length = strlen(path), ending = strlen(CONFIG_NAME);
  return length >= ending && !strcasecmp(path + length - ending, CONFIG_NAME)
             ? allocated(strndup(path, length - ending))
             : NULL;
}

static void record_beside(reader *in, const char *path) {
  json_t *record = file_record(path, NULL);
  json_object_set_new(record, "is_beside", json_true());
  record_file(in->report, record);
}

static json_t *read_json_file(const char *path, failure *why) {
  buffer bytes = {0};
  struct stat status;
  json_t *file = NULL;
  if (!stat(path, &status) && !S_ISREG(status.st_mode))
    MALFORMED(why, "cannot read %s: it is not a regular file", path);
  else if (read_input_bytes(path, &bytes, why) && decode_text(path, &bytes, why))
    file = model_json(path, bytes.data, why);
  buffer_free(&bytes);
  return file;
}

static bool add_quantiser_files(reader *in, const char *prefix, json_t *files, failure *why) {
  const char *slash = strrchr(in->path, '/');
  const int folder = slash ? (int)(slash + 1 - in->path) : 0;
  bool ok = true;
  for (const char *const *name =
           WORDS("hf_quant_config.json", "quantize_config.json", "quant_config.json");
       ok && *name && strcmp(in->path, "-") != 0; ++name) {
    struct stat status;
    char *own = prefix ? new_string("%s%s", prefix, *name) : NULL;
    char *in_folder = new_string("%.*s%s", folder, in->path, *name);
    if (own && !lstat(own, &status)) {
      json_t *file = read_json_file(own, why);
      record_beside(in, own);
      ok = file && !json_object_set_new(file, "name", json_string(*name)) &&
           !json_array_append_new(files, file);
    } else if (!lstat(in_folder, &status)) {
      note(in, "%s is not read: it belongs to the file named " CONFIG_NAME, *name);
    }
    free(own);
    free(in_folder);
  }
  return ok;
}

static json_int_t given_or(int64_t given, int64_t standard) {
  return given ? given : standard;
}

static json_t *deployment_as_json(const deployment *asked) {
  const json_int_t max_tokens = given_or(asked->max_tokens, DEFAULT_MAX_TOKENS);
  return json_pack(
      "{sIsIsIsIsIss?ss?ss?ss?sb}", "tp", given_or(asked->tp, 1), "ep", given_or(asked->ep, 1),
      "max_tokens", max_tokens, "context", given_or(asked->context, max_tokens), "page",
      given_or(asked->page, DEFAULT_PAGE), "dtype", asked->dtype, "scale", asked->scale, "weights",
      asked->weights, "kv", asked->kv, "packed", asked->packed);
}

// The Checkpoint of gen/lua/models/read.lua.
static json_t *read_checkpoint(reader *in, const char *text, const char *prefix,
                               const assets *sources, failure *why) {
  json_t *config = model_json(in->path, text, why), *beside = allocated(json_array());
  if (!config || !add_quantiser_files(in, prefix, beside, why)) {
    json_decref(config);
    json_decref(beside);
    return NULL;
  }
  const bool has_folder = prefix && (!*prefix || strchr(prefix, 0)[-1] == '/');
  const char *family = in->deployed->family;
  return allocated(json_pack(
      "{sososososososo}", "path", json_string_nocheck(in->path), "config", config, "beside", beside,
      "tensors", has_folder ? read_weight_headers(in, prefix) : json_array(), "stock",
      stock_families(sources), "family", family ? json_string_nocheck(family) : json_null(),
      "deployed", deployment_as_json(in->deployed)));
}

// ---- What the sandbox made of them

static char *origin_of(const reader *in, const char *prefix, const json_t *place) {
  const char *file = text_member(place, "file");
  buffer origin = {0};
  buffer_printf(&origin, "%s%s", *file && prefix ? prefix : in->path, file);
  if (size_member(place, "line")) buffer_printf(&origin, ":%zu", size_member(place, "line"));
  return origin.data;
}

static size_t count_different(const json_t *sorted) {
  size_t count = 0;
  for (size_t i = 0; i < json_array_size(sorted); ++i) {
    const json_t *layer = json_array_get(sorted, i);
    count += json_integer_value(layer) >= 0 && !json_equal(layer, json_array_get(sorted, i + 1));
  }
  return count;
}

// Adds samples at the powers of two and at the largest count.
static void add_series(reader *in, const json_t *call, size_t layer_count) {
  char *origin = origin_of(in, NULL, call);
  const problem_series series = {origin, text_member(call, "role"), text_member(call, "pattern"),
                                 json_string_value(json_object_get(call, "fallback")),
                                 text_member(call, "fallback_note")};
  const int64_t largest = (int64_t)size_member(call, "largest");
  json_t *layers = json_object_get(call, "layers");
  for (count_range counts = {1, 1}; counts.first <= largest;) {
    failure cause, refusal;
    if (!problem_list_add_sample(in->list, series, counts, in->set, &cause)) {
      if (count_different(layers))
        UNSERVED(&refusal, "%s, in %zu of %zu layers: %s", series.role, count_different(layers),
                 layer_count, without_origin(&cause, origin));
      else
        UNSERVED(&refusal, "%s: %s", series.role, without_origin(&cause, origin));
      reject_row(in, size_member(call, "line"), &refusal);
      break;
    }
    record_layers(in->report, in->list->count - 1, layers);
    counts = (count_range){counts.last + 1, 2 * counts.last < largest ? 2 * counts.last : largest};
  }
  free(origin);
}

static bool add_result(reader *in, const char *prefix, const json_t *result, failure *why) {
  const json_t *mistake = json_object_get(result, "mistake"), *item;
  if (mistake) {
    char *origin = origin_of(in, prefix, mistake);
    MALFORMED(why, "%s: %s", origin, text_member(mistake, "text"));
    free(origin);
    return false;
  }
  size_t i;
  json_array_foreach(json_object_get(result, "files"), i, item) {
    record_beside(in, json_string_value(item));
  }
  json_array_foreach(json_object_get(result, "remarks"), i, item) {
    const bool is_note = !strcmp(text_member(item, "kind"), "note");
    add_remark(in->report, is_note ? REMARK_NOTE : REMARK_UNSERVED, origin_of(in, prefix, item),
               text_member(item, "text"));
  }
  json_array_foreach(json_object_get(result, "calls"), i, item) {
    add_series(in, item, size_member(result, "layer_count"));
  }
  return true;
}

bool read_model(reader *in, const char *text, failure *why) {
  ++in->report->models;
  assets sources;
  if (!assets_load(&sources, NULL, why)) return false;
  char *prefix = path_prefix(in->path);
  json_t *checkpoint = read_checkpoint(in, text, prefix, &sources, why), *result = NULL;
  if (checkpoint) {
    const sandbox_job job = {in->path, "models.read", "checkpoint", json_pack("[o]", checkpoint)};
    result = sandbox_call(&sources, job, MODEL_LIMITS, why);
  }
  const bool ok = result && add_result(in, prefix, result, why);
  json_decref(result);
  free(prefix);
  assets_free(&sources);
  return ok;
}
