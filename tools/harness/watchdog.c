#include "tools/harness/watchdog.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/failure.h"

enum { WORDS_SIZE = 4096 };

static char on_timeout[WORDS_SIZE], on_abort[WORDS_SIZE];

static void give_up(int signal_number) {
  const char *words = signal_number == SIGALRM ? on_timeout : on_abort;
  ssize_t written = write(STDERR_FILENO, words, strlen(words));
  (void)written;
  _exit(EXIT_CHECK_FAILED);
}

void watchdog_arm(const char *what, unsigned seconds) {
  (void)snprintf(on_timeout, WORDS_SIZE, "tilesmith: not finished after %u s: %s\n", seconds, what);
  (void)snprintf(on_abort, WORDS_SIZE,
                 "tilesmith: aborted, as a GPU's driver does on a memory fault: %s\n", what);
  (void)signal(SIGABRT, give_up);
  if (!seconds) return;
  (void)signal(SIGALRM, give_up);
  alarm(seconds);
}

void watchdog_stop_clock(void) {
  alarm(0);
}

void watchdog_disarm(void) {
  (void)signal(SIGABRT, SIG_DFL);
}
