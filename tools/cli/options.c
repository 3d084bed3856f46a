#include "tools/cli/options.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/base/spelling.h"

enum { MAX_OPTIONS = 63, HELP_COLUMN = 26 };
enum { OPERAND_CODE = 1, FIRST_LONG_CODE = 256 }; // what getopt_long returns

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

static bool refuse_unknown(const option *options, const char *argument, failure *why) {
  const char *names[MAX_OPTIONS + 1] = {"help"};
  size_t count = 1;
  for (const option *o = options; o->name; ++o)
    names[count++] = o->name;
  char name[64];
  (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
  return fail_with(why, EXIT_BAD_INPUT, "unknown option '%s'; did you mean '--%s'?", name,
                   nearest_spelling(name + strspn(name, "-"), names, count));
}

static int code_of(const option *options, const option *o) {
  return o->letter ? o->letter : FIRST_LONG_CODE + (int)(o - options);
}

static void describe_to_getopt(const option *options, struct option *longs, char *letters) {
  letters = stpcpy(letters, "-:"); // operands come back in order, and it prints no messages
  for (const option *o = options; o->name; ++o) {
    assert(o - options < MAX_OPTIONS);
    *longs++ = (struct option){o->name, o->flag ? no_argument : required_argument, NULL,
                               code_of(options, o)};
    if (o->letter) letters += sprintf(letters, o->flag ? "%c" : "%c:", o->letter);
  }
}

// getopt_long takes abbreviations, which the next new option could break, so those are not found.
static const option *find_option(const option *options, int code, const char *argument) {
  for (const option *o = options; o->name; ++o)
    if (code == code_of(options, o))
      return argument[1] != '-' || strcspn(argument + 2, "=") == strlen(o->name) ? o : NULL;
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
  struct option longs[MAX_OPTIONS + 1] = {0};
  char letters[2 * MAX_OPTIONS + 3];
  describe_to_getopt(syntax->options, longs, letters);
  uint64_t seen = 0;
  optind = 0;
  for (int at = 1, code; (code = getopt_long(argc, argv, letters, longs, NULL)) >= 0; at = optind) {
    if (code == OPERAND_CODE) {
      *words++ = (word){operands, optarg};
      continue;
    }
    const bool is_wrong = code == '?' || code == ':';
    const option *o = find_option(syntax->options, is_wrong ? optopt : code, argv[at]);
    if (!o) return refuse_unknown(syntax->options, argv[at], why);
    if (o->flag) {
      if (is_wrong) return fail_with(why, EXIT_BAD_INPUT, "--%s takes no value", o->name);
      *o->flag = true;
      continue;
    }
    char *value = optarg;
    if (is_wrong || !*value || (value == argv[at + 1] && !strncmp(value, "--", 2)))
      return fail_with(why, EXIT_BAD_INPUT, "--%s needs a value", o->name);
    uint64_t bit = UINT64_C(1) << (o - syntax->options);
    if (!o->list && seen & bit)
      return fail_with(why, EXIT_BAD_INPUT, "--%s is given twice", o->name);
    seen |= bit;
    if (o->list) *words++ = (word){o->list, value};
    if (!store_value(o, value, why)) return false;
  }
  while (optind < argc) // after "--"
    *words++ = (word){operands, argv[optind++]};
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
  word *words = allocate_zeroed((size_t)argc, sizeof *words);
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
