#include "tools/aiter/checkout/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "gen/base/files.h"
#include "gen/base/threads.h"
#include "tools/aiter/checkout/kernels.h"
#include "tools/sim/isa/decode.h"

typedef struct finding {
  const char *path, *name; // the second is the part under hsa/
  char *refusal;           // or NULL
  json_t *unknown;         // for each thing that is not simulated, an instruction that has it
} finding;

bool has_any_word(const char *text, word_list words) {
  for (size_t i = 0; i < words.count; ++i)
    if (strstr(text, words.items[i])) return true;
  return !words.count;
}

static bool examine(void *findings, size_t thread, size_t index) {
  (void)thread;
  finding *found = (finding *)findings + index;
  buffer image = {0};
  code_object object = {0};
  sim_program program = {0};
  sim_error error;
  if (!read_regular_file_at(AT_FDCWD, found->path, &image))
    found->refusal = new_string("%s", strerror(errno));
  else if (!code_object_open(&object, image.data, image.size, &error) ||
           !program_decode(&program, &object, &error))
    found->refusal = new_string("%s", error.text);
  for (int32_t i = 0; i < program.count; ++i) {
    const instruction *in = &program.instructions[i];
    if (in->unknown) json_object_set_new(found->unknown, in->unknown, json_string(in->text));
  }
  program_free(&program);
  code_object_close(&object);
  buffer_free(&image);
  return true;
}

// Adds to the count at `place` in the array that `key` has.
static void tally(json_t *counts, const char *key, size_t place, bool happened) {
  if (!json_object_get(counts, key)) json_object_set_new(counts, key, json_pack("[iii]", 0, 0, 0));
  json_t *count = json_array_get(json_object_get(counts, key), place);
  json_integer_set(count, json_integer_value(count) + happened);
}

static long long tallied(const json_t *counts, size_t place) {
  return json_integer_value(json_array_get(counts, place));
}

static void tally_file(json_t *folders, const char *folder, const finding *found) {
  tally(folders, folder, 0, true);
  tally(folders, folder, 1, !found->refusal);
  tally(folders, folder, 2, json_object_size(found->unknown) > 0);
}

// The architecture, and the folder in it if there is one.
static char *folder_of(const char *name) {
  const char *first = strchr(name, '/'), *second = strchr(first + 1, '/');
  return new_string("%.*s", (int)((second ? second : first) - name), name);
}

static void print_findings(const finding *findings, size_t count) {
  json_t *folders = json_object(), *lacks = json_object(), *examples = json_object(), *value;
  const char *key;
  for (const finding *found = findings; found < findings + count; ++found) {
    char *folder = folder_of(found->name);
    tally_file(folders, folder, found);
    free(folder);
    if (found->refusal) printf("%s does not load: %s\n", found->name, found->refusal);
    json_object_foreach(found->unknown, key, value) {
      tally(lacks, key, 0, true);
      json_object_set_new(examples, key,
                          json_sprintf("`%s` in %s", json_string_value(value), found->name));
    }
  }
  for (size_t i = 0; i < count; ++i)
    tally_file(folders, "all", &findings[i]);
  json_object_foreach(lacks, key, value) {
    printf("unknown %s: %lld, such as %s\n", key, tallied(value, 0),
           json_string_value(json_object_get(examples, key)));
  }
  printf("%-28s %6s %6s %s\n", "folder", "files", "load", "with unknown instructions");
  json_object_foreach(folders, key, value) {
    printf("%-28s %6lld %6lld %6lld\n", key, tallied(value, 0), tallied(value, 1),
           tallied(value, 2));
  }
  json_decref(folders);
  json_decref(lacks);
  json_decref(examples);
}

bool survey_code_objects(const char *checkout, word_list words, failure *why) {
  if (!check_checkout(checkout, why)) return false;
  path_list paths = {0};
  for (int i = 0; i < ARCH_COUNT; ++i) {
    char *folder = new_string("%s/hsa/%s", checkout, aiter_archs[i]);
    find_files(folder, ".co", &paths);
    free(folder);
  }
  finding *findings = allocate_zeroed(paths.count + 1, sizeof *findings);
  size_t count = 0, refused = 0, none;
  for (size_t i = 0; i < paths.count; ++i) {
    const char *name = paths.items[i] + strlen(checkout) + strlen("/hsa/");
    if (has_any_word(name, words))
      findings[count++] = (finding){paths.items[i], name, NULL, json_object()};
  }
  run_on_threads(count, cpu_count(), examine, findings, &none);
  if (count) print_findings(findings, count);
  for (size_t i = 0; i < count; ++i) {
    refused += findings[i].refusal != NULL;
    free(findings[i].refusal);
    json_decref(findings[i].unknown);
  }
  free(findings);
  path_list_free(&paths);
  if (!count) return fail_with(why, EXIT_BAD_INPUT, "%s has no such code object", checkout);
  return !refused ||
         fail_with(why, EXIT_CHECK_FAILED, "%zu of %zu code objects do not load", refused, count);
}
