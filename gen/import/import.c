#include "gen/import/import.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gen/base/files.h"
#include "gen/base/spelling.h"
#include "gen/base/text.h"
#include "gen/import/blas_log.h"
#include "gen/import/model.h"
#include "gen/import/shape_table.h"
#include "gen/import/words.h"
#include "gen/problem/problem_syntax.h"

static bool check_word(const char *option, const char **word, const char *const *known,
                       failure *why) {
  if (!*word) return true;
  size_t count = 0;
  while (known[count])
    ++count;
  const char *nearest = nearest_spelling(*word, known, count), *given = *word;
  *word = nearest;
  return !strcasecmp(given, nearest) ||
         fail_with(why, EXIT_BAD_INPUT, "unknown value '%s' for --%s; did you mean '%s'?", given,
                   option, nearest);
}

static const char *const *values_of(const ts_schema *schema, const char *key) {
  return ts_key_named(schema, "", key)->words;
}

bool check_deployment(deployment *deployed, failure *why) {
  if (deployed->dtype && type_spelled(deployed->dtype))
    deployed->dtype = type_spelled(deployed->dtype);
  if (deployed->weights && type_spelled(deployed->weights))
    deployed->weights = weights_stored_as(type_spelled(deployed->weights));
  const char *dtype = deployed->dtype;
  if (dtype && is_four_bits(dtype) && !is_mx(dtype))
    return fail_with(why, EXIT_BAD_INPUT, "only weights can be %s: give --weights %s", dtype,
                     dtype);
  // Of the two products, only gemm has f32 and only flatmm the MX types.
  const ts_schema *product = dtype && !strcmp(dtype, "f32") ? &ts_gemm_schema : &ts_flatmm_schema;
  if (!check_word("dtype", &deployed->dtype, values_of(product, "dtype"), why) ||
      !check_word("scale", &deployed->scale, values_of(product, "scale"), why) ||
      !check_word("weights", &deployed->weights, values_of(&ts_flatmm_schema, "weights"), why) ||
      !check_word("kv", &deployed->kv, WORDS("dtype", "fp8"), why))
    return false;
  const int64_t tp = deployed->tp ? deployed->tp : 1, ep = deployed->ep ? deployed->ep : 1;
  return tp % ep == 0 || ep % tp == 0 ||
         fail_with(why, EXIT_BAD_INPUT, "of --tp %lld and --ep %lld, one must divide the other",
                   (long long)tp, (long long)ep);
}

// Without its indent and comment. The caller frees it.
static char *first_statement(const char *text) {
  for (text += strspn(text, BLANKS "\n"); *text == '#'; text += strspn(text, BLANKS "\n"))
    text = strchrnul(text, '\n');
  return allocated(strndup(text, strcspn(text, "#\n")));
}

static bool read_by_content(reader *in, char *text, failure *why) {
  char *first = first_statement(text);
  const bool has_pair = strchr(first, '='), is_json = *first == '{', is_empty = !*first;
  first[strcspn(first, BLANKS)] = 0;
  const bool has_operator = is_problem_operator(first, in->set);
  free(first);
  if (is_empty || (has_operator && has_pair))
    return problem_list_add_text(in->list, text, in->path, in->set, why);
  if (is_blas_log(text) && !(is_json && strstr(text, "\"model_type\"")))
    return read_blas_log(in, text, why);
  if (is_json || strstr(text, "\"model_type\":")) return read_model(in, text, why);
  if (is_shape_table(text)) return read_shape_table(in, text, why);
  if (strstr(text, "rocblas_function:") || strstr(text, "function: matmul"))
    return fail_with(why, EXIT_BAD_INPUT,
                     "%s is a profile log; write a bench log, with ROCBLAS_LAYER=2 or "
                     "HIPBLASLT_LOG_MASK=32",
                     in->path);
  // That reader names the mistake in what is nearly a problem.
  if (has_operator || has_pair)
    return problem_list_add_text(in->list, text, in->path, in->set, why);
  return fail_with(why, EXIT_BAD_INPUT,
                   "%s holds no problem lines, model config (a JSON object), shape table (with a "
                   "header such as M,N,K) or rocblas-bench or hipblaslt-bench lines",
                   in->path);
}

bool import_bytes(const char *path, buffer *bytes, const deployment *deployed, const ts_set *set,
                  problem_list *list, import_report *report, failure *why) {
  if (!decode_text(path, bytes, why)) return false;
  reader in = reader_open(path, deployed, set, list, report);
  record_file(report, file_record(path, bytes));
  const bool ok = read_by_content(&in, bytes->data, why);
  reader_close(&in);
  return ok;
}

bool import_file(const char *path, const deployment *deployed, const ts_set *set,
                 problem_list *list, import_report *report, failure *why) {
  char *config = new_string("%s/config.json", path);
  if (is_folder(path)) path = config;
  buffer bytes = {0};
  const bool ok = read_input_bytes(path, &bytes, why) &&
                  import_bytes(path, &bytes, deployed, set, list, report, why);
  buffer_free(&bytes);
  free(config);
  return ok;
}
