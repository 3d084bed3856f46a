#include "tools/tune/times_file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gen/base/files.h"

static const char HEADING[] =
    "version,device,arch,compute_units,problem,instance,split_k,untuned,won,"
    "samples,us,predicted_us,estimated_us,error\n";
static const double NEAR = 0.2;

bool check_times_path(const char *path, const char *table, failure *why) {
  struct stat status;
  const bool exists = !stat(path, &status);
  if (!strcmp(path, "-") || (exists && !S_ISREG(status.st_mode)))
    return fail_with(why, EXIT_BAD_INPUT, "--report takes a file, and %s is none", path);
  if (!strcmp(path, table))
    return fail_with(why, EXIT_BAD_INPUT, "--report and -o both name %s", path);
  if (!exists || !status.st_size) return true;
  buffer text = {0};
  const bool is_ours =
      read_regular_file_at(AT_FDCWD, path, &text) && !strncmp(text.data, HEADING, strlen(HEADING));
  buffer_free(&text);
  return is_ours || fail_with(why, EXIT_BAD_INPUT,
                              "%s is not a report as `tune` writes it, so no row is added; name "
                              "another file",
                              path);
}

// Under the lock, runs on several GPUs can share a report.
static bool append(const times_file *file, const char *rows, failure *why) {
  const int to = open(file->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (to >= 0) (void)flock(to, LOCK_EX);
  const bool written = to >= 0 &&
                       (lseek(to, 0, SEEK_END) > 0 || write_fully(to, HEADING, strlen(HEADING))) &&
                       write_fully(to, rows, strlen(rows));
  return (to >= 0 && !close(to) && written) ||
         fail_with(why, EXIT_CHECK_FAILED, "cannot write %s: %s", file->path, strerror(errno));
}

bool times_file_open(times_file *file, const char *path, const device *measured, failure *why) {
  *file = (times_file){.path = path, .device = measured->device};
  const device_model *card =
      find_device_model(ts_arch(measured->context), ts_compute_units(measured->context), why);
  const device_options options = {.registry = measured->options.registry,
                                  .files = measured->options.files};
  return card && predictor_open(&file->model, options, card, why) && append(file, "", why);
}

void times_file_close(times_file *file) {
  predictor_close(&file->model);
}

static void append_quoted(buffer *row, const char *text) {
  buffer_printf(row, "\"");
  for (; *text; ++text)
    buffer_printf(row, *text == '"' ? "\"%c" : "%c", *text == '\n' ? ' ' : *text);
  buffer_printf(row, "\"");
}

static void append_time(buffer *row, double us) {
  if (us > 0) buffer_printf(row, "%.2f", us);
  buffer_printf(row, ",");
}

static void append_row(times_file *file, const problem *item, const measurement *result,
                       const candidate *entry, buffer *row) {
  prediction found;
  failure cause;
  const bool is_predicted =
      predict(&file->model, item, entry->instance->name, entry->selection.split_k, &found, &cause);
  const double us = entry->sample_count ? entry->us : 0;
  buffer_printf(row, "%s,", TS_VERSION);
  append_quoted(row, file->device);
  buffer_printf(row, ",%s,%d,", file->model.model->arch, file->model.model->compute_units);
  append_quoted(row, problem_line(item));
  buffer_printf(row, ",%s,%lld,%d,%d,%d,", entry->instance->name,
                (long long)entry->selection.split_k, entry == result->field.items,
                entry == result->winner, entry->sample_count);
  append_time(row, us);
  append_time(row, found.us);
  append_time(row, entry->selection.estimated_us);
  if (entry->wrong || !is_predicted)
    append_quoted(row, entry->wrong ? entry->wrong : cause.message);
  buffer_printf(row, "\n");
  if (us > 0 && found.us > 0) {
    ++file->count;
    file->near_count += fabs(found.us / us - 1) <= NEAR;
    file->log_sum += log(us / found.us);
  }
  prediction_free(&file->model, &found);
}

bool times_file_append(times_file *file, const problem *item, const measurement *result,
                       failure *why) {
  buffer rows = {0};
  for (size_t i = 0; i < result->field.count; ++i)
    append_row(file, item, result, &result->field.items[i], &rows);
  const bool ok = !rows.data || append(file, rows.data, why);
  buffer_free(&rows);
  return ok;
}

void times_file_summarise(const times_file *file) {
  if (file->count)
    printf("%s: %zu of %zu predictions are within %.0f%%; measured over predicted time has a "
           "geometric mean of %.2f\n",
           file->path, file->near_count, file->count, 100 * NEAR,
           exp(file->log_sum / (double)file->count));
}
