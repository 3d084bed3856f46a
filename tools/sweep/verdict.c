#include "tools/sweep/verdict.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/json_line.h"
#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "tools/sweep/journal.h"

// Not the sweep's own folder, whose results a run of one instance would replace.
#define REPRODUCING_FOLDER "tilesmith-repro"

// Adds nothing if `value` is NULL.
static void add_word(buffer *command, const char *before, const char *value) {
  if (!value) return;
  buffer_printf(command, "%s", before);
  buffer_shell_word(command, value);
}

static void add_words(buffer *command, const char *before, word_list values) {
  for (size_t i = 0; i < values.count; ++i)
    add_word(command, before, values.items[i]);
}

static void add_number(buffer *command, const char *name, int64_t value, int64_t usual) {
  if (value != usual) buffer_printf(command, " --%s %lld", name, (long long)value);
}

// Adds the options that decide how an instance fares, and releases the buffer.
static json_t *finish_command(buffer *command, const sweep_settings *asked, const char *folder) {
  buffer_printf(command, " --seed %lld", (long long)asked->seed);
  add_number(command, "random", asked->random_shapes, DEFAULT_RANDOM_SHAPES);
  add_number(command, "max-vgpr", asked->max_vgpr, NO_BUDGET);
  add_number(command, "max-scratch", asked->max_scratch, 0);
  add_number(command, "max-lds", asked->max_lds, NO_BUDGET);
  add_number(command, "timeout", asked->timeout, DEFAULT_TIMEOUT);
  add_word(command, " --templates", asked->narrowing.templates);
  add_word(command, " --launcher", asked->launcher);
  if (asked->gpu) buffer_printf(command, " --gpu");
  if (asked->simulate) buffer_printf(command, " --simulate");
  add_word(command, " -o", folder);
  json_t *text = json_text(command->data);
  buffer_free(command);
  return text;
}

json_t *sweep_command_line(const sweep_settings *asked) {
  buffer command = {0};
  add_word(&command, "tilesmith sweep", asked->config);
  add_words(&command, " --arch", asked->narrowing.archs);
  add_words(&command, " --only", asked->narrowing.globs);
  append_input_options(&command, &asked->narrowing.inputs);
  add_word(&command, " --sample", asked->sample);
  add_words(&command, " --compiler", asked->compilers);
  return finish_command(&command, asked, asked->output);
}

static void check_budget(buffer *excess, size_t used, const char *unit, int64_t budget,
                         const char *option_name) {
  if (budget != NO_BUDGET && used > (size_t)budget)
    buffer_printf(excess, "%s%zu %s, and --%s is %lld", excess->size ? "; " : "", used, unit,
                  option_name, (long long)budget);
}

static size_t most_scratch(const json_t *result) {
  const json_t *uses = json_object_get(result, "scratch");
  size_t most = 0;
  for (size_t i = 0; i < json_array_size(uses); ++i) {
    const size_t bytes = size_member(json_array_get(uses, i), "bytes");
    if (bytes > most) most = bytes;
  }
  return most;
}

static void apply_budgets(json_t *result, const sweep_settings *asked) {
  const json_t *found = json_object_get(result, "inspection");
  buffer excess = {0};
  check_budget(&excess, size_member(found, "vgpr") + size_member(found, "agpr"), "vector registers",
               asked->max_vgpr, "max-vgpr");
  check_budget(&excess, most_scratch(result), "bytes of scratch", asked->max_scratch,
               "max-scratch");
  check_budget(&excess, size_member(found, "lds_bytes"), "bytes of LDS", asked->max_lds, "max-lds");
  if (excess.size)
    json_object_update_new(result, json_pack("{ssssss}", "result", "failed", "stage", "budget",
                                             "message", excess.data));
  buffer_free(&excess);
}

void pass_verdict(json_t *result, const sweep_settings *asked, const char *named_compiler) {
  if (!result_is(result, "failed")) apply_budgets(result, asked);
  if (!result_is(result, "failed")) return;
  // It names no set and no problem, so that it works in a fresh checkout on another machine.
  buffer command = {0};
  add_word(&command, "tilesmith sweep", asked->config);
  add_word(&command, " --arch", text_member(result, "arch"));
  add_word(&command, " --only", text_member(result, "instance"));
  add_word(&command, " --compiler", named_compiler);
  json_object_set_new(result, "reproduce", finish_command(&command, asked, REPRODUCING_FOLDER));
}
