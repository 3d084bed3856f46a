// The config runs in a child process that ends itself at a limit. Raising a Lua error instead would
// not do: pcall catches it, and no hook fires inside a finaliser or a pattern match.
#include "gen/config/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gen/base/encoding.h"
#include "gen/base/files.h"
#include "gen/config/lua_json.h"
#include "gen/config/script.h"
#include "gen/config/script_regex.h"
#include "gen/config/stock.h"

enum { MAX_FILE_MIB = 4, GRACE_MICROSECONDS = 100000 };
// The child's exit status says what it wrote to the pipe.
enum { WROTE_CONFIG = 0, WROTE_MISTAKE = 3 };

// Only the child uses this; a signal handler can take no argument.
static struct {
  lua_State *lua;
  const char *path;
  sandbox_limits limits;
  size_t bytes;
  int pipe;
  volatile sig_atomic_t overdue;
} child;

static _Noreturn void answer(int status, const char *text) {
  _exit(write_fully(child.pipe, text, strlen(text)) ? status : EXIT_FAILURE);
}

// Names the innermost line of the user's files, whose chunks alone are named with a '='.
static _Noreturn void stop_at_limit(const char *what, double amount, const char *unit) {
  char place[LUA_IDSIZE + 16] = "", message[sizeof(failure)];
  lua_Debug frame;
  for (int level = 0; child.lua && !*place && lua_getstack(child.lua, level, &frame); ++level)
    if (lua_getinfo(child.lua, "Sl", &frame) && *frame.source == '=' && frame.currentline > 0) {
      (void)snprintf(place, sizeof place, ":%d", frame.currentline);
      child.path = frame.source + 1;
    }
  (void)snprintf(message, sizeof message, "%s%s: the config %s more than %g %s", child.path, place,
                 what, amount, unit);
  answer(WROTE_MISTAKE, message);
}

static void stop_for_time(lua_State *lua, lua_Debug *frame) {
  (void)lua, (void)frame;
  stop_at_limit("ran for", (double)child.limits.cpu_milliseconds / 1000,
                "seconds; is there an endless loop?");
}

// The first tick asks Lua to stop at a safe point. A second one means that it never came to one.
static void on_timer(int number) {
  (void)number;
  if (child.overdue) stop_for_time(child.lua, NULL);
  child.overdue = 1;
  lua_sethook(child.lua, stop_for_time, LUA_MASKCOUNT, 1);
}

static void start_timer(void) {
  long limit = child.limits.cpu_milliseconds;
  struct itimerval timer = {.it_interval.tv_usec = GRACE_MICROSECONDS,
                            .it_value = {limit / 1000, limit % 1000 * 1000}};
  struct sigaction action = {.sa_handler = on_timer};
  sigset_t none;
  sigemptyset(&none);
  if (sigprocmask(SIG_SETMASK, &none, NULL) || sigaction(SIGPROF, &action, NULL) ||
      setitimer(ITIMER_PROF, &timer, NULL))
    answer(WROTE_MISTAKE, "cannot limit the config's running time");
}

static void *limited_allocator(void *unused, void *block, size_t old_size, size_t size) {
  (void)unused;
  child.bytes = child.bytes - (block ? old_size : 0) + size;
  if (!size) {
    free(block);
    return NULL;
  }
  if (child.bytes > child.limits.memory_bytes) {
    // Lua's stack cannot be walked while Lua is resizing it, which it does to an existing block.
    if (block) child.lua = NULL;
    stop_at_limit("needs", (double)(child.limits.memory_bytes >> 20), "MiB of memory");
  }
  return allocated(realloc(block, size));
}

// native.read(path, must_be_regular) -> text | nil, cause
static int native_read(lua_State *lua) {
  const char *path = luaL_checkstring(lua, 1), *cause = NULL;
  buffer text = {0};
  struct stat status;
  if (lua_toboolean(lua, 2) && !stat(path, &status) && !S_ISREG(status.st_mode))
    cause = "it is not a regular file"; // a pipe could block for ever, using no CPU time
  else if (!read_file_at(AT_FDCWD, path, MAX_FILE_MIB << 20, &text))
    cause = errno == EFBIG ? lua_pushfstring(lua, "it is larger than %d MiB", MAX_FILE_MIB)
                           : strerror(errno);
  else
    cause = convert_to_utf8(&text);
  if (cause)
    lua_pushnil(lua);
  else
    lua_pushlstring(lua, text.data, text.size);
  lua_pushstring(lua, cause);
  buffer_free(&text);
  return 2;
}

// native.stock(name) -> path | nil, cause
static int native_stock(lua_State *lua) {
  failure why;
  char *path = stock_config(luaL_checkstring(lua, 1), &why);
  lua_pushstring(lua, path);
  lua_pushstring(lua, path ? NULL : why.message);
  free(path);
  return 2;
}

// native.stop(message): a mistake that no pcall can hide.
static int native_stop(lua_State *lua) {
  answer(WROTE_MISTAKE, luaL_checkstring(lua, 1));
}

static _Noreturn void run_child(const assets *sources, sandbox_job job) {
  // No io, os, package or coroutine, even for our own code. Of these the config sees a part.
  static const luaL_Reg libraries[] = {{"_G", luaopen_base},     {"string", luaopen_string},
                                       {"table", luaopen_table}, {"math", luaopen_math},
                                       {"utf8", luaopen_utf8},   {"debug", luaopen_debug}};
  static const luaL_Reg native[] = {{"read", native_read},
                                    {"stock", native_stock},
                                    {"stop", native_stop},
                                    {"regex", script_regex_new},
                                    {0}};
  lua_State *lua = child.lua = allocated(lua_newstate(limited_allocator, NULL));
  for (size_t i = 0; i < sizeof libraries / sizeof *libraries; ++i)
    luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
  script_add_modules(lua, sources);
  lua_getfield(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  lua_getfield(lua, -1, "host.native");
  luaL_setfuncs(lua, native, 0);
  lua_settop(lua, 0);
  dup2(STDERR_FILENO, STDOUT_FILENO); // `print` must not mix with a command's results
  start_timer();
  failure why;
  json_t *config = script_call(lua, job.module, job.function, job.arguments, &why);
  if (!config) answer(WROTE_MISTAKE, why.message);
  // What is left is bounded by the memory limit, and a tick now would spoil the answer.
  (void)signal(SIGPROF, SIG_IGN);
  answer(WROTE_CONFIG, allocated(canonical_json(config)));
}

static json_t *await_child(pid_t process, int pipe, const char *path, failure *why) {
  buffer text = {0};
  bool whole = read_to_end(pipe, SIZE_MAX, &text);
  int status = -1;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  int wrote = whole && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  json_t *config = wrote == WROTE_CONFIG ? json_loadb(text.data, text.size, 0, NULL) : NULL;
  if (wrote == WROTE_MISTAKE)
    fail_with(why, EXIT_BAD_INPUT, "%s", text.data);
  else if (!config)
    fail_with(why, EXIT_BAD_INPUT, "%s: the config's sandbox ended without a result (%s)", path,
              WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no signal");
  buffer_free(&text);
  return config;
}

json_t *sandbox_call(const assets *sources, sandbox_job job, sandbox_limits limits, failure *why) {
  int ends[2] = {-1, -1};
  (void)fflush(NULL);
  pid_t process = pipe2(ends, O_CLOEXEC) ? -1 : fork();
  if (process == 0) {
    close(ends[0]);
    child.path = job.path;
    child.limits = limits;
    child.pipe = ends[1];
    run_child(sources, job);
  }
  json_decref(job.arguments);
  if (process < 0)
    fail_with(why, EXIT_CHECK_FAILED, "cannot start the config's sandbox: %s", strerror(errno));
  if (ends[0] < 0) return NULL;
  close(ends[1]);
  json_t *config = process < 0 ? NULL : await_child(process, ends[0], job.path, why);
  close(ends[0]);
  return config;
}

json_t *sandbox_run(const assets *sources, const char *path, const json_t *operators,
                    sandbox_limits limits, failure *why) {
  json_t *arguments = json_pack("[oO]", json_string_nocheck(path), operators);
  return sandbox_call(sources, (sandbox_job){path, "host.sandbox", "run", arguments}, limits, why);
}
