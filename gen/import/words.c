#include "gen/import/words.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "runtime/core/names.h"

#define DIGITS "0123456789"

bool is_one_of(const char *word, const char *const *words) {
  while (*words && strcasecmp(word, *words) != 0)
    ++words;
  return *words;
}

const char *translated(const char *word, const char *const *pairs) {
  for (; *pairs; pairs += 2)
    if (!strcasecmp(word, pairs[0])) return pairs[1];
  return NULL;
}

const char *type_spelled(const char *word) {
  const char *const *const spellings[] = {
      WORDS("bf16", "bfloat16", "bf16_r"),
      WORDS("f16", "float16", "fp16", "half", "f16_r", "h"),
      WORDS("f32", "float32", "fp32", "float", "f32_r", "s"),
      WORDS("i8", "int8", "i8_r"),
      WORDS("i32", "int32", "i32_r"),
      WORDS("fp8", "f8_r"), // whose encoding depends on the version of hipBLASLt
      WORDS("e4m3", "float8_e4m3fn"),
      WORDS("e5m2", "float8_e5m2", "bf8_r"),
      WORDS("e4m3fnuz", "float8_e4m3fnuz", "f8_fnuz_r"),
      WORDS("e5m2fnuz", "float8_e5m2fnuz", "bf8_fnuz_r"),
      WORDS("int4", "i4x2"),
      WORDS("mxfp4", "float4_e2m1fn_x2", "fp4x2", "f4_r"),
      WORDS("nvfp4"),
  };
  if (!strncasecmp(word, "torch.", 6) || !strncasecmp(word, "dtypes.", 7))
    word = strchr(word, '.') + 1;
  for (size_t i = 0; i < sizeof spellings / sizeof *spellings; ++i)
    if (is_one_of(word, spellings[i])) return spellings[i][0];
  return ts_type_name(ts_type_named(word));
}

bool is_eight_bits(const char *type) {
  return type && ts_type_bytes(ts_type_named(type)) == 1;
}

bool is_four_bits(const char *type) {
  return is_one_of(type, WORDS("int4", "mxfp4", "nvfp4"));
}

bool is_mx(const char *type) {
  return type && ts_is_mx(ts_type_named(type));
}

const char *weights_stored_as(const char *type) {
  return strcmp(type, "e4m3") != 0 ? type : "fp8";
}

const char *mx_type_of(const char *type) {
  return is_mx(type) ? type : is_one_of(type, WORDS("fp8", "e4m3")) ? "mxfp8" : NULL;
}

// NumPy's 4.096000e+03 has every digit. A spreadsheet's 4.10E+03 has lost one.
static bool read_with_exponent(const char *text, int64_t *number) {
  const char *decimals = text + strspn(text, DIGITS);
  decimals += *decimals == '.';
  const char *mark = decimals + strspn(decimals, DIGITS);
  char *rest = NULL;
  const double value = strtod(text, &rest);
  if (tolower((unsigned char)*mark) != 'e' || *rest || value > 1e15 || value != floor(value))
    return false;
  *number = (int64_t)value;
  return strtol(mark + 1, NULL, 10) <= mark - decimals;
}

bool read_whole_number(const char *text, int64_t *number) {
  text += *text == '+';
  const size_t leading = strspn(text, DIGITS);
  const bool may_be_grouped = leading <= 3 && *text != '0';
  if (!leading) return false;
  if (strpbrk(text, "eE")) return read_with_exponent(text, number);
  for (*number = 0; *text; ++text) {
    if (may_be_grouped && strchr(", '_", *text) && strspn(text + 1, DIGITS) == 3) continue;
    if (!isdigit((unsigned char)*text)) break;
    if (__builtin_mul_overflow(*number, 10, number) ||
        __builtin_add_overflow(*number, *text - '0', number))
      return false;
  }
  if (!*text) return true;
  const size_t zeros = strspn(text + 1, "0");
  return strchr(".,", *text) && zeros && !text[1 + zeros] && (zeros != 3 || !may_be_grouped);
}

bool read_switch(const char *text, bool *on) {
  int64_t number = 0;
  const bool is_number = read_whole_number(text, &number) && number <= 1;
  *on = is_number ? number : is_one_of(text, WORDS("true", "yes"));
  return *on || is_number || is_one_of(text, WORDS("false", "no"));
}
