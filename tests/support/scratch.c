#include "tests/support/scratch.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gen/base/files.h"
#include "gen/base/process.h"

static char *root, *scratch;
static buffer output, errors, text;

static int run_script(const char *script) {
  failure why;
  const int status =
      run_program(".", (const char *[]){"bash", "-c", script, NULL}, NULL, NULL, &why);
  if (status < 0) fail_msg("%s", why.message);
  return status;
}

static void set_path_variable(const char *name, const char *folder, const char *rest) {
  char *path = new_string("%s%s", folder, rest);
  setenv(name, path, 1);
  free(path);
}

int enter_scratch(void **state) {
  (void)state;
  const char *temporary = getenv("TMPDIR");
  root = getcwd(NULL, 0);
  scratch = new_string("%s/tilesmith-test-XXXXXX", temporary ? temporary : "/tmp");
  if (!root || !mkdtemp(scratch) || chdir(scratch) || !make_folders("work")) return -1;
  set_path_variable("ROOT", root, "");
  set_path_variable("TOY", root, "/tests/fixtures/toy");
  set_path_variable("TILESMITH", root, "/" BUILD_DIR "/tilesmith");
  set_path_variable("SCRATCH", scratch, "");
  return chdir("work");
}

int leave_scratch(void **state) {
  (void)state;
  int status = chdir(root) || run_script("rm -rf -- \"$SCRATCH\"");
  free(root);
  free(scratch);
  buffer_free(&output);
  buffer_free(&errors);
  buffer_free(&text);
  return status;
}

static const char *load(const char *path, buffer *into) {
  buffer_free(into);
  if (!read_file_at(AT_FDCWD, path, SIZE_MAX, into)) fail_msg("cannot read %s", path);
  return into->data;
}

int shell(const char *format, ...) {
  char *command = NULL;
  va_list values;
  va_start(values, format);
  int size = vasprintf(&command, format, values);
  va_end(values);
  assert_true(size >= 0);
  char *script = new_string("set -o pipefail; export LC_ALL=C\n"
                            "exec >../output 2>../errors </dev/null\n"
                            "tilesmith() { \"$TILESMITH\" \"$@\"; }\n"
                            "toy() { tilesmith \"$@\" --templates \"$TOY\"; }\n%s",
                            command);
  int status = run_script(script);
  free(script);
  free(command);
  load("../output", &output);
  load("../errors", &errors);
  // A sanitizer's exit status could pass for one that the test expects.
  assert_lacks(errors.data, "Sanitizer");
  assert_lacks(errors.data, "runtime error:");
  return status;
}

const char *shell_output(void) {
  return output.data;
}
const char *shell_errors(void) {
  return errors.data;
}

void put_file(const char *path, const char *contents) {
  char *folder = new_string("./%.*s", (int)(basename(path) - path), path);
  assert_true(make_folders(folder));
  free(folder);
  int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  assert_true(file >= 0 && write_fully(file, contents, strlen(contents)) && !close(file));
}

const char *file_text(const char *path) {
  return load(path, &text);
}

bool file_exists(const char *path) {
  return !access(path, F_OK);
}

void assert_configs_refused(const bad_config *configs) {
  for (; configs->text; ++configs) {
    put_file("c.lua", configs->text);
    int status = shell("toy list c.lua");
    if (status != 2 || !strstr(shell_errors(), configs->message) || *shell_output())
      fail_msg("%s\nshould be refused with: %s\nbut gave status %d: %s%s", configs->text,
               configs->message, status, shell_output(), shell_errors());
  }
}

double figure(const char *key) {
  char quoted[64];
  snprintf(quoted, sizeof quoted, "\"%s\": ", key);
  const char *found = strstr(shell_output(), quoted);
  assert_non_null(found);
  return strtod(found + strlen(quoted), NULL);
}

void assert_verify_finds(const char *config, const char *glob, const char *const mistakes[][2],
                         size_t count) {
  put_file("c.lua", config);
  assert_runs("tilesmith build c.lua --arch gfx942 -o set --only '%s' && tilesmith verify set",
              glob);
  for (size_t i = 0; i < count; ++i) {
    assert_runs("file=$(echo set/%s) && cp $file right && sed -i '%s' $file && "
                "! cmp -s right $file && ninja -C set",
                mistakes[i][0], mistakes[i][1]);
    if (shell("tilesmith verify set") != 1) fail_msg("%s passed", mistakes[i][1]);
    assert_runs("cp right set/%s", mistakes[i][0]);
  }
}
