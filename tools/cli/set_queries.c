#include "tools/cli/set_queries.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/base/spelling.h"
#include "gen/catalog/archs.h"

bool *wanted_targets(word_list archs, const ts_set *set, failure *why) {
  const char **known = (const char **)allocate_zeroed(set->target_count + 1, sizeof(char *));
  bool *wanted = allocate_zeroed(set->target_count + 1, sizeof *wanted);
  for (size_t t = 0; t < set->target_count; ++t)
    known[t] = set->targets[t].arch;
  const bool ok = choose_archs(archs, known, set->target_count, "the set", wanted, why);
  free((void *)known);
  if (ok) return wanted;
  free(wanted);
  return NULL;
}

bool check_instance_name(const ts_set *set, const char *name, failure *why) {
  if (!set->instance_count) return fail_with(why, EXIT_CHECK_FAILED, "the set has no instance");
  if (!name) return true;
  const char **names = (const char **)allocate_zeroed(set->instance_count, sizeof(char *));
  for (size_t i = 0; i < set->instance_count; ++i)
    names[i] = set->instances[i].name;
  const char *nearest = nearest_spelling(name, names, set->instance_count);
  free((void *)names);
  return !strcmp(nearest, name) ||
         fail_with(why, EXIT_BAD_INPUT, "the set has no instance '%s'; did you mean '%s'?", name,
                   nearest);
}

bool read_some_problems(const char *command, word_list operands, const input_options *inputs,
                        const ts_set *set, problem_list *problems, failure *why) {
  return read_operand_problems(operands, set, problems, why) &&
         read_input_problems(inputs, set, problems, why) &&
         (problems->count ||
          fail_with(why, EXIT_BAD_INPUT, "%s needs a problem, such as 'gemm m=16 n=4096 k=4096'",
                    command));
}
