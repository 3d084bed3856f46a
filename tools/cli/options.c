#include "tools/cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/spelling.h"

enum { MAX_OPTIONS = 63, HELP_COLUMN = 26 };

// An operand, or the value of a repeatable option.
typedef struct word {
  word_list *list;
  char *text;
} word;

static void print_help(const command_syntax *syntax) {
  printf("Usage: tilesmith %s %s [OPTION]...\n\n%s\n\nOptions:\n", syntax->name, syntax->operands,
         syntax->summary);
  for (const option *o = syntax->options; o->name; ++o) {
    int width = o->letter ? printf("  -%c, ", o->letter) : printf("      ");
    width += printf("--%s %s", o->name, o->value_name ? o->value_name : "");
    printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", o->help);
  }
  printf("%-*s show this help\n", HELP_COLUMN, "  -h, --help");
}

// Finds the option of `--name`, `--name=value`, `-x` or `-xvalue`.
static const option *find_option(const option *options, char *argument, char **value,
                                 failure *why) {
  const char *names[MAX_OPTIONS + 1] = {"help"};
  size_t count = 1, length = strcspn(argument, "=");
  bool is_long = argument[1] == '-';
  for (const option *o = options; o->name && count <= MAX_OPTIONS; ++o) {
    names[count++] = o->name;
    if (is_long && strlen(o->name) == length - 2 && !strncmp(o->name, argument + 2, length - 2)) {
      *value = argument[length] ? argument + length + 1 : NULL;
      return o;
    }
    if (!is_long && o->letter == argument[1]) {
      *value = argument[2] ? argument + 2 : NULL;
      return o;
    }
  }
  char name[64];
  (void)snprintf(name, sizeof name, "%.*s", (int)length, argument);
  fail_with(why, EXIT_BAD_INPUT, "unknown option '%s'; did you mean '--%s'?", name,
            nearest_spelling(name + strspn(name, "-"), names, count));
  return NULL;
}

// Reads digits up to the character `end`.
static bool read_number(const char *text, char end, int64_t *number) {
  char *rest = NULL;
  errno = 0;
  *number = strtoll(text, &rest, 10);
  return isdigit((unsigned char)text[*text == '-']) && *rest == end && !errno;
}

static bool store_value(const option *o, const char *value, failure *why) {
  if (o->text) *o->text = value;
  if (o->number &&
      (!read_number(value, 0, o->number) || *o->number < o->min || *o->number > o->max))
    return fail_with(why, EXIT_BAD_INPUT,
                     "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", o->name,
                     o->min, o->max, value);
  if (o->shard && !(read_number(value, '/', &o->shard->index) &&
                    read_number(strchr(value, '/') + 1, 0, &o->shard->count) &&
                    o->shard->index >= 1 && o->shard->index <= o->shard->count))
    return fail_with(why, EXIT_BAD_INPUT,
                     "--%s takes I/N with I from 1 to N, such as 2/8, not '%s'", o->name, value);
  return true;
}

// Stores single values, and appends to `words` what belongs in a list.
static bool read_arguments(const command_syntax *syntax, int argc, char **argv, word_list *operands,
                           word *words, failure *why) {
  uint64_t seen = 0;
  bool only_operands = false;
  for (int i = 1; i < argc; ++i) {
    if (only_operands || argv[i][0] != '-' || !argv[i][1]) {
      *words++ = (word){operands, argv[i]};
      continue;
    }
    only_operands = !strcmp(argv[i], "--");
    if (only_operands) continue;
    char *value = NULL;
    const option *o = find_option(syntax->options, argv[i], &value, why);
    if (!o) return false;
    if (o->flag) {
      if (value) return fail_with(why, EXIT_BAD_INPUT, "--%s takes no value", o->name);
      *o->flag = true;
      continue;
    }
    if (!value && i + 1 < argc && strncmp(argv[i + 1], "--", 2) != 0) value = argv[++i];
    if (!value || !*value) return fail_with(why, EXIT_BAD_INPUT, "--%s needs a value", o->name);
    uint64_t bit = UINT64_C(1) << (o - syntax->options);
    if (!o->list && seen & bit)
      return fail_with(why, EXIT_BAD_INPUT, "--%s is given twice", o->name);
    seen |= bit;
    if (o->list) *words++ = (word){o->list, value};
    if (!store_value(o, value, why)) return false;
  }
  return true;
}

// Puts the list's words at `slot`, and returns the first slot after them.
static char **gather(word_list *list, const word *words, char **slot) {
  *list = (word_list){.items = (const char *const *)slot};
  for (; words->list; ++words)
    if (words->list == list) slot[list->count++] = words->text;
  return slot + list->count;
}

static bool parse(const command_syntax *syntax, int argc, char **argv, word_list *operands,
                  failure *why) {
  word *words = calloc((size_t)argc, sizeof *words);
  if (!words) return fail_with(why, EXIT_CHECK_FAILED, "out of memory");
  bool read = read_arguments(syntax, argc, argv, operands, words, why);
  char **slot = gather(operands, words, argv + 1);
  for (const option *o = syntax->options; o->name; ++o)
    if (o->list) slot = gather(o->list, words, slot);
  free(words);
  if (!read) return false;
  if (operands->count < syntax->min_operands)
    return fail_with(why, EXIT_BAD_INPUT, "%s needs %s", syntax->name, syntax->operands);
  if (operands->count > syntax->max_operands)
    return fail_with(why, EXIT_BAD_INPUT, "unexpected argument '%s'; %s takes %s",
                     operands->items[syntax->max_operands], syntax->name, syntax->operands);
  return true;
}

bool parse_command_line(const command_syntax *syntax, int argc, char **argv, word_list *operands,
                        int *exit_status) {
  *exit_status = EXIT_DONE;
  for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; ++i) {
    if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) {
      print_help(syntax);
      return false;
    }
  }
  failure why;
  if (parse(syntax, argc, argv, operands, &why)) return true;
  *exit_status = report_failure(&why);
  (void)fprintf(stderr, "Try 'tilesmith %s --help'.\n", syntax->name);
  return false;
}

bool shard_takes(shard part, size_t position) {
  return !part.count || position % (size_t)part.count == (size_t)part.index - 1;
}

int report_failure(const failure *why) {
  (void)fflush(stdout);
  (void)fprintf(stderr, "tilesmith: %s\n", why->message);
  return why->exit_status;
}
