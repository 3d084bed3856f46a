#include "tools/sweep/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "gen/base/threads.h"

enum { OUTPUT_KEPT = 4000, POLL_NANOSECONDS = 100000000 };

// Notes and output go to files in memory: unlike pipes, they need no reader while the job runs.
typedef struct slot {
  pid_t process; // also its process group; 0 if the slot is free
  size_t index;
  int notes, output;
  double started;
  bool timed_out;
} slot;

static int notes_of_this_job = -1;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void job_note(json_t *members) {
  char *text = allocated(json_dumps(allocated(members), JSON_COMPACT));
  if (dprintf(notes_of_this_job, "%s\n", text) < 0) _exit(EXIT_CHECK_FAILED);
  free(text);
  json_decref(members);
}

static void end_own_group(int signal_number) {
  (void)signal_number;
  kill(0, SIGKILL);
}

static _Noreturn void be_job(const isolated_jobs *jobs, const slot *mine, pid_t parent) {
  if (setpgid(0, 0)) _exit(EXIT_CHECK_FAILED);
  sigset_t none;
  sigemptyset(&none);
  sigaction(SIGHUP, &(struct sigaction){.sa_handler = end_own_group}, NULL);
  sigprocmask(SIG_SETMASK, &none, NULL);
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  if (getppid() != parent) _exit(EXIT_CHECK_FAILED);
  // One bug can crash thousands of jobs, and their cores would fill the disk.
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (nothing >= 0) dup2(nothing, STDIN_FILENO);
  dup2(mine->output, STDOUT_FILENO);
  dup2(mine->output, STDERR_FILENO);
  notes_of_this_job = mine->notes;
  jobs->work(jobs->context, mine->index);
  (void)fflush(stdout);
  _exit(EXIT_DONE);
}

static void release(slot *s) {
  if (s->notes >= 0) close(s->notes);
  if (s->output >= 0) close(s->output);
  s->process = 0;
}

static bool start(const isolated_jobs *jobs, slot *s, size_t index, failure *why) {
  *s = (slot){.index = index,
              .notes = memfd_create("notes", MFD_CLOEXEC),
              .output = memfd_create("output", MFD_CLOEXEC),
              .started = now()};
  pid_t parent = getpid();
  (void)fflush(NULL);
  s->process = s->notes < 0 || s->output < 0 ? -1 : fork();
  if (s->process == 0) be_job(jobs, s, parent);
  if (s->process > 0) {
    setpgid(s->process, s->process); // whichever of the two comes first
    return true;
  }
  fail_with(why, EXIT_CHECK_FAILED, "cannot start a process: %s; try a smaller -j",
            strerror(errno));
  release(s);
  return false;
}

// The group goes before its leader is reaped, while no other process can have its number.
static int end_job(const slot *s) {
  int status = 0;
  kill(-s->process, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(s->process, &status, 0));
  return status;
}

static json_t *read_notes(int file) {
  json_t *notes = allocated(json_object());
  buffer text = {0};
  char *rest = NULL;
  if (lseek(file, 0, SEEK_SET) == 0 && read_to_end(file, SIZE_MAX, &text))
    for (char *line = strtok_r(text.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
      json_object_update_new(notes, json_loads(line, 0, NULL));
  buffer_free(&text);
  return notes;
}

static char *describe_death(const isolated_jobs *jobs, const slot *s, int status) {
  if (status == 0) return NULL;
  if (s->timed_out) return new_string("did not finish in %lld s", (long long)jobs->timeout);
  if (WIFEXITED(status)) return new_string("ended with exit status %d", WEXITSTATUS(status));
  return new_string("was ended by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

static bool collect(const isolated_jobs *jobs, slot *s, failure *why) {
  char output[OUTPUT_KEPT + 1] = "", *death = describe_death(jobs, s, end_job(s));
  ssize_t size = pread(s->output, output, OUTPUT_KEPT, 0);
  while (size > 0 && output[size - 1] == '\n')
    output[--size] = 0;
  job_remains left = {read_notes(s->notes), output, death, now() - s->started};
  release(s);
  bool ok = jobs->finish(jobs->context, s->index, &left, why);
  json_decref(left.notes);
  free(death);
  return ok;
}

static bool is_over(const isolated_jobs *jobs, slot *s) {
  siginfo_t ended = {0};
  if (waitid(P_PID, (id_t)s->process, &ended, WEXITED | WNOHANG | WNOWAIT) || ended.si_pid)
    return true;
  s->timed_out = jobs->timeout && now() - s->started > (double)jobs->timeout;
  return s->timed_out;
}

bool run_isolated(const isolated_jobs *jobs, failure *why) {
  size_t width = jobs->at_a_time ? (size_t)jobs->at_a_time : cpu_count(), started = 0, finished = 0;
  slot *slots = allocate_zeroed(width, sizeof *slots);
  sigset_t child_ended, before;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_ended, &before);
  bool ok = true;
  while (ok && finished < jobs->count) {
    for (slot *s = slots; ok && s < slots + width; ++s) {
      if (s->process && is_over(jobs, s)) {
        ok = collect(jobs, s, why);
        ++finished;
      }
      if (ok && !s->process && started < jobs->count) ok = start(jobs, s, started++, why);
    }
    if (ok && finished < started)
      sigtimedwait(&child_ended, NULL, &(struct timespec){.tv_nsec = POLL_NANOSECONDS});
  }
  for (slot *s = slots; s < slots + width; ++s) {
    if (!s->process) continue;
    end_job(s);
    release(s);
  }
  sigprocmask(SIG_SETMASK, &before, NULL);
  free(slots);
  return ok;
}
