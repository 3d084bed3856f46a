#include "tools/sweep/selection.h"

#include <stdio.h>
#include <stdlib.h>

#include "gen/base/json_line.h"
#include "gen/base/memory.h"
#include "tools/harness/numbers.h"
#include "tools/sweep/fingerprint.h"
#include "tools/sweep/sample.h"
#include "tools/sweep/verdict.h"

static void describe_sample(buffer *text, const sample_reach *reach, size_t total) {
  const coverage *any = &reach->anywhere, *every = &reach->everywhere;
  buffer_printf(text, "a sample of %zu of %zu instances ", reach->size, total);
  if (*any->lacking)
    buffer_printf(text,
                  "is too small: it covers %zu of %zu option values, and lacks %s. It takes %zu to "
                  "cover all, and %zu to do so on each architecture",
                  any->covered, any->values, any->lacking, any->enough, every->enough);
  else if (*every->lacking)
    buffer_printf(text,
                  "covers all %zu option values, but not on each architecture: it lacks %s. That "
                  "takes %zu",
                  any->values, every->lacking, every->enough);
  else
    buffer_printf(text, "covers all %zu option values on each architecture that has them",
                  any->values);
}

static bool keep_sample(catalog *all, const sweep_settings *asked, json_t *heading, failure *why) {
  bool *kept = allocate_zeroed(all->count + 1, sizeof *kept);
  sample_reach reach = draw_sample(all, asked->sample_size, (uint64_t)asked->seed, kept);
  buffer text = {0};
  describe_sample(&text, &reach, all->count);
  catalog_keep(all, kept);
  bool ok = !asked->strict || !*reach.anywhere.lacking ||
            fail_with(why, EXIT_CHECK_FAILED, "%s", text.data);
  json_object_set_new(heading, "sample", json_text(text.data));
  json_object_set_new(heading, "sample_too_small", json_boolean(*reach.anywhere.lacking));
  buffer_free(&text);
  free(kept);
  return ok;
}

// What the shards of one sweep agree on. Paths and binaries may differ between machines.
static json_t *identify(const expansion *expanded, const sweep_settings *asked) {
  const config *source = &expanded->source;
  uint64_t instances = 0, templates = 0;
  for (const instance *item = expanded->all.instances;
       item < expanded->all.instances + expanded->all.count; ++item)
    instances = mix_text(mix_text(instances, item->row.name), item->origin.choices);
  for (size_t i = 0; i < source->names.definition_count; ++i) {
    json_t *definition = definition_json(&source->names.definitions[i]);
    instances = with_json(instances, definition);
    json_decref(definition);
  }
  for (size_t i = 0; i < source->sources.count; ++i)
    templates = with_bytes(templates, source->sources.files[i].text, source->sources.files[i].size);
  const shard part = asked->narrowing.part;
  return json_pack("{ss sI sI sI sI sI sI so so}", "version", TS_VERSION, "shards",
                   (json_int_t)(part.count ? part.count : 1), "seed", (json_int_t)asked->seed,
                   "random", (json_int_t)asked->random_shapes, "max-vgpr",
                   (json_int_t)asked->max_vgpr, "max-scratch", (json_int_t)asked->max_scratch,
                   "max-lds", (json_int_t)asked->max_lds, "instances", fingerprint_json(instances),
                   "templates", fingerprint_json(templates));
}

json_t *select_instances(expansion *expanded, const sweep_settings *asked, failure *why) {
  catalog *all = &expanded->all;
  const shard part = asked->narrowing.part;
  if (!all->count) {
    fail_with(why, EXIT_BAD_INPUT, "%s has no instance to sweep", asked->config);
    return NULL;
  }
  json_t *heading = allocated(json_pack("{sososI}", "config", json_text(asked->config), "command",
                                        sweep_command_line(asked), "shard",
                                        (json_int_t)(part.count ? part.index : 1)));
  if (asked->sample && !keep_sample(all, asked, heading, why)) {
    json_decref(heading);
    return NULL;
  }
  json_object_set_new(heading, "sweep", identify(expanded, asked));
  bool *kept = allocate_zeroed(all->count, sizeof *kept);
  for (size_t i = 0; i < all->count; ++i)
    kept[i] = shard_takes(part, i);
  catalog_keep(all, kept);
  free(kept);
  json_object_set_new(heading, "count", json_integer((json_int_t)all->count));
  return heading;
}
