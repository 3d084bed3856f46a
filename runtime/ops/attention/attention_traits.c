// How the core indexes the instances of attention.
#include "attention.h"
#include "index.h"
#include "names.h"

static const char *const trait_names[] = {"dtype", "kv", "scores"};

static void instance_traits(const ts_instance *instance, const char **traits) {
  const ts_attention_row *row = &instance->row.attention;
  traits[0] = row->dtype;
  traits[1] = row->kv;
  traits[2] = row->scores;
}

static void problem_traits(const void *checked, const char **traits) {
  // No row has the names with a plus, so only "any" matches them.
  static const char *const scores[][2] = {[TS_BIAS_NONE] = {"plain", "softcap"},
                                          [TS_BIAS_FULL] = {"bias", "softcap+bias"},
                                          [TS_BIAS_ALIBI] = {"alibi", "softcap+alibi"}};
  const ts_attention_problem *problem = checked;
  traits[0] = ts_type_name(problem->dtype);
  traits[1] = ts_type_name(problem->kv_type);
  traits[2] = scores[problem->bias][problem->has_softcap];
}

// The host knows only the longest sequence of keys, so whether there are lengths is no feature.
static ts_tuning_facts tuning_facts(const void *checked) {
  const ts_attention_problem *p = checked;
  const bool windowed = p->left >= 0 && p->left < p->kv_len;
  const bool ragged = p->packed_q && p->q.tokens < p->batch * p->q_len;
  const int64_t right = p->q_len == 1 && !p->top_left ? -1 : p->right; // no key follows the last
  return (ts_tuning_facts){
      .features = {p->dim, p->v_dim, p->heads / p->kv_heads, p->page, p->split_kv, windowed, ragged,
                   right, p->top_left, p->q.alignment + p->o.alignment,
                   p->k.alignment + p->v.alignment},
      .sizes = {p->batch, p->kv_heads, p->q_len, p->kv_len, windowed ? p->left : 0},
  };
}

static int compare_rows(const ts_instance *left, const ts_instance *right) {
  const ts_attention_row *a = &left->row.attention, *b = &right->row.attention;
#define ORDER_INT(name) ((a->name > b->name) - (a->name < b->name))
#define ORDER_TEXT(name) strcmp(a->name, b->name)
#define RETURN_IF_ORDERED(kind, name)                                                              \
  if (ORDER_##kind(name) != 0) return ORDER_##kind(name);
  TS_ATTENTION_FIELDS(RETURN_IF_ORDERED)
  return 0;
}

_Static_assert(sizeof(ts_attention_problem) % sizeof(uint64_t) == 0,
               "the cache compares whole words");

const ts_indexed_operator ts_indexed_attention = {
    .op = &ts_attention_operator,
    .problem_size = sizeof(ts_attention_problem),
    .trait_count = sizeof trait_names / sizeof *trait_names,
    .trait_names = trait_names,
    .instance_traits = instance_traits,
    .problem_traits = problem_traits,
    .tuning_facts = tuning_facts,
    .compare_rows = compare_rows,
};
