#include "gen/base/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static bool is_drawn;

void progress_show(const char *label, size_t done, size_t total) {
  static long long last_tenth = -1;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  long long tenth = now.tv_sec * 10LL + now.tv_nsec / 100000000;
  if (tenth == last_tenth) return;
  last_tenth = tenth;
  if (!isatty(STDERR_FILENO)) return;
  (void)fprintf(stderr, "\r%s %zu/%zu\033[K", label, done, total);
  is_drawn = true;
}

void progress_clear(void) {
  if (is_drawn) (void)fputs("\r\033[K", stderr);
  is_drawn = false;
}
