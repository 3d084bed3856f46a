#include "tools/aiter/comparison/sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/import/words.h"
#include "tools/aiter/comparison/best_times.h"
#include "tools/harness/numbers.h"

enum { USUAL_LINES = 9 };

// A kernel that the simulator cannot run still has its measured time.
static void print_time(const best_time *time) {
  sample_line line = time->line;
  timed_call timed;
  failure cause;
  if (time->launch.code && record_timed_row(line.card, &time->launch, &timed, &cause))
    line.predicted_us = call_us(line.card, &timed);
  else if (time->launch.code)
    (void)fprintf(stderr, "tilesmith: note: the winner is not predicted: %s\n", cause.message);
  print_sample_line(&line);
}

typedef struct ticket {
  const best_time *time;
  uint64_t place;
} ticket;

static int by_place(const void *left, const void *right) {
  const ticket *a = left, *b = right;
  return (a->place > b->place) - (a->place < b->place);
}

static int by_tokens(const void *left, const void *right) {
  const best_time *a = ((const ticket *)left)->time, *b = ((const ticket *)right)->time;
  return a->tokens != b->tokens ? (a->tokens > b->tokens) - (a->tokens < b->tokens)
                                : strcmp(a->line.problem, b->line.problem);
}

// From the problem alone, so that a checkout with a few more rows gives nearly the same sample.
static uint64_t lot_of(const sample_line *line, uint64_t seed) {
  uint64_t lot = mix_bits(seed, (uint64_t)line->card->compute_units);
  for (const char *at = line->problem; *at; ++at)
    lot = mix_bits(lot, (uint8_t)*at);
  return lot;
}

// The bands take turns, and the others make up for one that runs out.
static void draw_group(const best_time *times, size_t count, uint64_t seed, size_t lines) {
  ticket *tickets = allocate_zeroed(count, sizeof *tickets);
  for (size_t i = 0; i < count; ++i)
    tickets[i] = (ticket){&times[i], lot_of(&times[i].line, seed)};
  qsort(tickets, count, sizeof *tickets, by_place);
  uint64_t turns[BAND_COUNT] = {0};
  for (ticket *t = tickets; t < tickets + count; ++t)
    t->place = turns[t->time->band]++ * BAND_COUNT + (uint64_t)t->time->band;
  qsort(tickets, count, sizeof *tickets, by_place);
  if (lines > count) lines = count;
  qsort(tickets, lines, sizeof *tickets, by_tokens);
  for (size_t i = 0; i < lines; ++i)
    print_time(tickets[i].time);
  free(tickets);
}

static bool read_operand(const char *name, const char *word, int64_t least, int64_t *number,
                         failure *why) {
  return (read_whole_number(word, number) && *number >= least) ||
         fail_with(why, EXIT_BAD_INPUT, "%s is a whole number from %lld up, not '%s'", name,
                   (long long)least, word);
}

bool draw_sample(const char *checkout, word_list words, failure *why) {
  if (words.count < 1 || words.count > 2)
    return fail_with(why, EXIT_BAD_INPUT, "sample takes CHECKOUT SEED [LINES]");
  int64_t seed, lines = USUAL_LINES;
  if (!read_operand("SEED", words.items[0], 0, &seed, why) ||
      (words.count > 1 && !read_operand("LINES", words.items[1], 1, &lines, why)))
    return false;
  best_times all;
  const bool read = read_best_times(checkout, &all, why);
  if (read) print_sample_heading();
  for (size_t first = 0, end = 0; read && first < all.count; first = end) {
    while (end < all.count && !by_group(&all.items[first].line, &all.items[end].line))
      ++end;
    draw_group(all.items + first, end - first, (uint64_t)seed, (size_t)lines);
  }
  best_times_free(&all);
  return read;
}

static const best_time *time_of(const best_times *all, const device_model *card, const char *line) {
  for (const best_time *time = all->items; time < all->items + all->count; ++time)
    if (time->line.card == card && !strcmp(time->line.problem, line)) return time;
  return NULL;
}

static bool print_times_of(const sample *asked, const best_times *all, failure *why) {
  size_t missing = 0;
  print_sample_heading();
  for (size_t i = 0; i < asked->count; ++i) {
    const sample_line *line = &asked->lines[i];
    const best_time *time = time_of(all, line->card, problem_line(asked->problems.items[i]));
    if (time)
      print_time(time);
    else
      (void)fprintf(stderr, "tilesmith: %s: no time of %s on %s\n",
                    problem_origin(asked->problems.items[i]), line->problem, line->card->arch);
    missing += !time;
  }
  return !missing || fail_with(why, EXIT_CHECK_FAILED, "the checkout lacks %zu of %zu problems",
                               missing, asked->count);
}

bool look_up_sample(const char *checkout, word_list words, failure *why) {
  if (words.count != 1) return fail_with(why, EXIT_BAD_INPUT, "look-up takes CHECKOUT SAMPLE");
  sample asked;
  best_times all = {0};
  const bool ok = sample_read(&asked, words.items[0], why) &&
                  read_best_times(checkout, &all, why) && print_times_of(&asked, &all, why);
  best_times_free(&all);
  sample_free(&asked);
  return ok;
}
