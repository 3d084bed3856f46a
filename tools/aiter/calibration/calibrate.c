#include "tools/aiter/calibration/calibrate.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/files.h"
#include "tools/aiter/calibration/scatter_plot.h"
#include "tools/aiter/calibration/timed_rows.h"

enum { FOLDS = 5 };
static const double UNLIKE = 1.15, NEAR = 1.5;

// One card's rows, which come by family and then kernel.
typedef struct trial {
  const device_model *card;
  const timed_row *rows;
  size_t count;
  timed_call *calls;
  int *families, *folds; // each row's
  double *weights;
} trial;

// A family counts by the root of its size, so that the largest does not decide alone.
static void group_rows(trial *self) {
  const timed_row *rows = self->rows;
  double sum = 0;
  for (size_t i = 1, first = 0; i <= self->count; ++i) {
    const bool ends_family = i == self->count || strcmp(rows[i].family, rows[first].family) != 0;
    for (size_t member = first; ends_family && member < i; ++member)
      sum += self->weights[member] = 1 / sqrt((double)(i - first));
    if (i == self->count) break;
    if (ends_family) first = i;
    self->families[i] = self->families[i - 1] + ends_family;
    self->folds[i] =
        (self->folds[i - 1] + (strcmp(rows[i].kernel, rows[i - 1].kernel) != 0)) % FOLDS;
  }
  for (size_t i = 0; i < self->count; ++i)
    self->weights[i] *= (double)self->count / sum;
}

static device_model fit_without(const trial *self, const int *groups, int left_out) {
  for (size_t i = 0; i < self->count; ++i)
    self->calls[i].weight = groups[i] == left_out ? 0 : self->weights[i];
  return fit_device(self->card, self->calls, self->count);
}

// Each row's time by a fit without its group. The caller frees them.
static double *predict_unseen(const trial *self, const int *groups, int group_count) {
  double *predicted = allocate_zeroed(self->count, sizeof *predicted);
  for (int group = 0; group < group_count; ++group) {
    const device_model fitted = fit_without(self, groups, group);
    for (size_t i = 0; i < self->count; ++i)
      if (groups[i] == group) predicted[i] = call_us(&fitted, &self->calls[i]);
  }
  return predicted;
}

static int ascending(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static void print_errors(const timed_row *rows, const double *predicted, size_t count) {
  double *errors = allocate_zeroed(2 * count, sizeof *errors), *sizes = errors + count;
  for (size_t i = 0; i < count; ++i)
    sizes[i] = fabs(errors[i] = 100 * (predicted[i] / rows[i].us - 1));
  qsort(errors, count, sizeof *errors, ascending);
  qsort(sizes, count, sizeof *sizes, ascending);
  printf("  %6.1f%% %5.1f%% %+5.1f%%", sizes[count / 2], sizes[count * 9 / 10], errors[count / 2]);
  free(errors);
}

static double share_in_order(const trial *self, const double *predicted, double widest) {
  double pairs = 0, right = 0;
  for (size_t slow = 0; slow < self->count; ++slow)
    for (size_t fast = 0; fast < self->count; ++fast) {
      const double ratio = self->rows[slow].us / self->rows[fast].us;
      if (ratio <= UNLIKE || ratio > widest) continue;
      ++pairs;
      right += predicted[slow] > predicted[fast];
    }
  return 100 * right / pairs;
}

static void report(const trial *self, const double *by_kernel, const double *by_family) {
  printf("%s (%s, %d CUs): errors of predicted times, as median, 90th percentile and bias\n"
         "  %-11s %5s  %21s  %21s\n",
         self->card->card, self->card->arch, self->card->compute_units, "family", "rows",
         "its kernel left out", "its family left out");
  for (size_t first = 0, end = 0; first < self->count; first = end) {
    while (end < self->count && self->families[end] == self->families[first])
      ++end;
    printf("  %-11s %5zu", self->rows[first].family, end - first);
    print_errors(self->rows + first, by_kernel + first, end - first);
    print_errors(self->rows + first, by_family + first, end - first);
    putchar('\n');
  }
  printf("  %-11s %5zu", "all", self->count);
  print_errors(self->rows, by_kernel, self->count);
  print_errors(self->rows, by_family, self->count);
  printf("\n  in the right order: %.1f%% of pairs that differ by over 15%%, %.1f%% of those that "
         "differ by at most 50%%\n",
         share_in_order(self, by_kernel, INFINITY), share_in_order(self, by_kernel, NEAR));
}

static void append_constants(buffer *header, const device_model *fitted) {
  buffer_printf(header, "\n#define FITTED_TO_%s { \\\n", fitted->card);
#define APPEND(name, guess, least, most)                                                           \
  buffer_printf(header, "  ." #name " = %.4g, \\\n", fitted->fitted.name);
  DEVICE_CONSTANTS(APPEND)
  buffer_printf(header, "}\n");
}

static bool calibrate_card(trial *self, buffer *header, scatter_plot *plot, failure *why) {
  self->calls = allocate_zeroed(self->count, sizeof *self->calls);
  self->families = allocate_zeroed(self->count, sizeof *self->families);
  self->folds = allocate_zeroed(self->count, sizeof *self->folds);
  self->weights = allocate_zeroed(self->count, sizeof *self->weights);
  bool ok = true;
  for (size_t i = 0; ok && i < self->count; ++i)
    ok = record_timed_row(self->card, &self->rows[i], &self->calls[i], why);
  if (ok) {
    group_rows(self);
    double *by_kernel = predict_unseen(self, self->folds, FOLDS);
    double *by_family = predict_unseen(self, self->families, self->families[self->count - 1] + 1);
    const device_model fitted = fit_without(self, self->folds, -1);
    report(self, by_kernel, by_family);
    append_constants(header, &fitted);
    scatter_plot_add(plot, self->card, self->rows, by_kernel, self->count);
    free(by_kernel);
    free(by_family);
  }
  free(self->calls);
  free(self->families);
  free(self->folds);
  free(self->weights);
  return ok;
}

static bool find_rows(trial *self, const timed_rows *all, failure *why) {
  for (const timed_row *row = all->items; row < all->items + all->count; ++row)
    if (device_model_of(row->arch, row->compute_units) == self->card && !self->count++)
      self->rows = row;
  return self->count ||
         fail_with(why, EXIT_BAD_INPUT, "the checkout has no times of an %s", self->card->card);
}

static bool write_into(const char *root, const char *name, const buffer *text, failure *why) {
  char *path = new_string("%s/%s", root, name);
  FILE *file = fopen(path, "w");
  bool written = file && fputs(text->data, file) >= 0;
  written = (file && !fclose(file) && written) ||
            fail_with(why, EXIT_CHECK_FAILED, "cannot write %s: %s", path, strerror(errno));
  free(path);
  return written;
}

bool calibrate(const char *checkout, word_list words, failure *why) {
  static const char CONSTANTS[] = "tools/predict/calibration.h";
  if (words.count > 1) return fail_with(why, EXIT_BAD_INPUT, "calibrate updates one checkout");
  char *old = words.count ? new_string("%s/%s", words.items[0], CONSTANTS) : NULL;
  const bool is_ours = !old || is_regular_file(old);
  free(old);
  if (!is_ours) return fail_with(why, EXIT_BAD_INPUT, "%s has no %s", words.items[0], CONSTANTS);
  timed_rows all;
  buffer header = {0};
  scatter_plot plot = {0};
  buffer_printf(&header, "// Written by `tilesmith-aiter calibrate`.\n// clang-format off\n");
  bool ok = read_timed_rows(checkout, &all, why);
  for (const device_model *card = device_models; ok && card->arch; ++card) {
    trial own = {.card = card};
    ok = find_rows(&own, &all, why) && calibrate_card(&own, &header, &plot, why);
    (void)fflush(stdout);
  }
  buffer picture = scatter_plot_finish(&plot);
  if (ok && words.count)
    ok = write_into(words.items[0], CONSTANTS, &header, why) &&
         write_into(words.items[0], "docs/prediction.svg", &picture, why);
  buffer_free(&picture);
  buffer_free(&header);
  timed_rows_free(&all);
  return ok;
}
