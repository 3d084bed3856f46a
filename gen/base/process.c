#include "gen/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gen/base/memory.h"

// Returns 0 or an errno. An `output` of -1 leaves the streams alone.
static int spawn(pid_t *process, const char *folder, const char *const *arguments, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder);
  if (output >= 0) {
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  }
  int error =
      posix_spawnp(process, arguments[0], &actions, NULL, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

static void read_lines(int descriptor, line_reader *take, void *context) {
  FILE *output = allocated(fdopen(descriptor, "r"));
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, output) > 0)
    take(line, context);
  free(line);
  (void)fclose(output);
}

int run_program(const char *folder, const char *const *arguments, line_reader *take, void *context,
                failure *why) {
  int ends[2] = {-1, -1}, status = 0;
  pid_t process = 0;
  int error = take && pipe2(ends, O_CLOEXEC) ? errno : spawn(&process, folder, arguments, ends[1]);
  if (take && ends[0] >= 0) {
    close(ends[1]);
    read_lines(ends[0], take, context);
  }
  if (!error && TEMP_FAILURE_RETRY(waitpid(process, &status, 0)) < 0) error = errno;
  if (!error) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  fail_with(why, EXIT_CHECK_FAILED, "cannot run %s: %s%s", arguments[0], strerror(error),
            error == ENOENT ? "; is it installed?" : "");
  return -1;
}
