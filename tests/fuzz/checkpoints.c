// libFuzzer's entry for the files of a checkpoint. tools/fuzz builds and runs it.
//
// Each input goes to the parsers of configs and of safetensors headers as it is. One that is an
// object with `config`, and perhaps `beside` and `header`, is also written out and read as a
// folder.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "gen/base/text.h"
#include "gen/import/import.h"
#include "gen/import/model_json.h"
#include "gen/import/safetensors.h"

#define FOLDER "build/fuzz/checkpoint/"

// NOLINTBEGIN(misc-use-internal-linkage): libFuzzer calls these
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static void put_member(const json_t *input, const char *member, const char *path, bool has_length) {
  char *text = json_dumps(json_object_get(input, member), JSON_ENCODE_ANY);
  (void)unlink(path);
  FILE *file = text ? fopen(path, "wb") : NULL;
  for (int byte = 0; file && has_length && byte < 8; ++byte)
    (void)fputc((int)(strlen(text) >> 8 * byte & 0xff), file);
  if (text && (!file || fputs(text, file) < 0 || fclose(file))) abort();
  free(text);
}

// A refusal must name the input, and not be an error in our own Lua.
static void read_as_folder(const json_t *input, size_t choice) {
  static const deployment deployments[] = {
      {.max_tokens = 1},
      {.max_tokens = 2, .tp = 2, .ep = 2, .dtype = "fp8", .kv = "fp8"},
      {.max_tokens = 1, .tp = 4, .weights = "int4", .packed = true},
      {.max_tokens = 1, .family = "llama"},
      {.max_tokens = 1, .tp = 8, .dtype = "mxfp8"},
      {.max_tokens = 1, .weights = "fp8", .scale = "tensor"},
  };
  if (!make_folders(FOLDER)) abort();
  put_member(input, "config", FOLDER "config.json", false);
  put_member(input, "beside", FOLDER "hf_quant_config.json", false);
  put_member(input, "header", FOLDER "model.safetensors", true);
  problem_list list = {0};
  import_report report = {0};
  failure why;
  choice %= sizeof deployments / sizeof *deployments;
  if (!import_file(FOLDER, &deployments[choice], NULL, &list, &report, &why) &&
      (!strstr(why.message, FOLDER) || strstr(why.message, "its family: "))) {
    (void)fprintf(stderr, "%s\n", why.message);
    abort();
  }
  import_report_free(&report);
  problem_list_free(&list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  buffer text = {0};
  failure why;
  json_t *tensors = json_object(), *input = json_loadb((const char *)data, size, 0, NULL);
  (void)add_header_tensors("file", (const char *)data, size, tensors, &why);
  buffer_append(&text, (const char *)data, size);
  if (decode_text("file", &text, &why)) json_decref(model_json("file", text.data, &why));
  if (json_is_object(json_object_get(input, "config"))) read_as_folder(input, size);
  json_decref(input);
  json_decref(tensors);
  buffer_free(&text);
  return 0;
}

static size_t draw(unsigned *seed, size_t count) {
  return (size_t)rand_r(seed) % count;
}

// One of the words that the families and their reader know.
static const char *known_word(unsigned *seed) {
  static json_t *words;
  if (!words) words = json_load_file("build/fuzz/model-words.json", 0, NULL);
  return json_string_value(json_array_get(words, draw(seed, json_array_size(words))));
}

static json_t *any_value(unsigned *seed) {
  static const char *const values[] = {
      "null", "0",     "1",    "2",  "3",   "4",       "8",    "128",     "-1", "0.5",  "1e300",
      "true", "false", "\"\"", "[]", "[1]", "1048576", "[{}]", "[\"*\"]", "{}", "[[0]]"};
  return draw(seed, 4)
             ? json_loads(values[draw(seed, sizeof values / sizeof *values)], JSON_DECODE_ANY, NULL)
             : json_string(known_word(seed));
}

static void change_value(json_t *outer, unsigned *seed) {
  const size_t count = json_object_size(outer) + json_array_size(outer);
  const size_t place = draw(seed, count + 1);
  void *member = json_object_iter(outer);
  for (size_t i = 0; member && i < place; ++i)
    member = json_object_iter_next(outer, member);
  json_t *inner = member ? json_object_iter_value(member) : json_array_get(outer, place);
  if ((json_is_object(inner) || json_is_array(inner)) && draw(seed, 8))
    change_value(inner, seed);
  else if (json_is_array(outer))
    json_array_insert_new(outer, place, any_value(seed));
  else if (!member || draw(seed, 2))
    json_object_set_new(outer, known_word(seed), any_value(seed));
  else if (draw(seed, 4))
    json_object_iter_set_new(outer, member, any_value(seed));
  else
    json_object_del(outer, json_object_iter_key(member));
}

// The sandbox's Lua gives no coverage to steer by, and few changed bytes leave valid JSON.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  json_t *input = draw(&seed, 2) ? json_loadb((const char *)data, size, 0, NULL) : NULL;
  if (!input) return LLVMFuzzerMutate(data, size, max_size);
  for (size_t changes = 1 + draw(&seed, 4); changes; --changes)
    change_value(input, &seed);
  size = json_dumpb(input, (char *)data, max_size, JSON_COMPACT);
  json_decref(input);
  return size < max_size ? size : max_size;
}
// NOLINTEND(misc-use-internal-linkage)
