// What a config cannot do, and the limits that it cannot get around.
#include <stdlib.h>

#include "gen/config/config.h"
#include "tests/support/scratch.h"

static const sandbox_limits little_time = {.cpu_milliseconds = 200, .memory_bytes = 1 << 30};
static const sandbox_limits little_memory = {.cpu_milliseconds = 20000, .memory_bytes = 8 << 20};

static void assert_stopped(const char *text, sandbox_limits limits, const char *message) {
  config source;
  failure why = {0};
  put_file("c.lua", text);
  bool read = config_read(&source, "c.lua", getenv("TOY"), limits, &why);
  config_free(&source);
  if (read || why.exit_status != EXIT_BAD_INPUT || !strstr(why.message, message))
    fail_msg("%s\nshould stop with: %s\nbut gave: %s", text, message, why.message);
}

TEST(nothing_reaches_outside) {
  static const bad_config configs[] = {
      {"io.open('made', 'w')", "c.lua:1: 'io' is not available in a config"},
      {"os.execute('touch made')", "'os' is not available"},
      {"require 'host.native'", "'require' is not available in a config; use include"},
      {"dofile 'c.lua'", "'dofile' is not available"},
      {"loadfile 'c.lua'", "'loadfile' is not available"},
      {"load 'return 1'", "'load' is not available"},
      {"package.loadlib('libc.so.6', 'puts')", "'package' is not available"},
      {"debug.sethook()", "'debug' is not available"},
      {"coroutine.wrap(print)", "'coroutine' is not available"},
      {"collectgarbage 'stop'", "'collectgarbage' is not available"},
      {"string.dump(print)", "field 'dump'"},
      {"('').dump(print)", "field 'dump'"},
      {"getmetatable('').__index.format = nil", "attempt to index a boolean"},
      {"setmetatable(_G, nil)", "cannot change a protected metatable"},
      {"\x1bLuaT", "not bytecode"},
      {0}};
  assert_configs_refused(configs);
  assert_false(file_exists("made"));
}

TEST(changing_the_library_does_not_change_the_reader) {
  put_file("c.lua", "for _, library in ipairs { string, table, math, utf8 } do\n"
                    "  for name in pairs(library) do library[name] = nil end\n"
                    "end\n"
                    "type, next, rawget = nil\n"
                    "gemm(setmetatable({ dtype = 'f16' }, { __index = error, __pairs = error }))");
  assert_prints("gemm_f16_64x64x32\ngemm_f16_general\n", "toy list c.lua --arch gfx942");
}

TEST(nothing_differs_between_runs) {
  put_file("c.lua", "local t, keys = { z = 1, [2] = 1, b = 1, [true] = 1, [-1] = 1, a = 1 }, {}\n"
                    "for key in pairs(t) do keys[#keys + 1] = tostring(key); t.b = nil end\n"
                    "print(table.concat(keys, ' '), next(t, 'a'))\n"
                    "print({}, tostring(print), ('%s 100%%p'):format({}), math.random)\n"
                    "print(pcall(string.format, '%p', {}))\n"
                    "gemm { dtype = 'f16' }");
  assert_prints("gemm_f16_64x64x32\ngemm_f16_general\n", "toy list c.lua --arch gfx942");
  assert_string_equal(shell_errors(), "-1 2 a z true\tz\t1\n"
                                      "table\tfunction\ttable 100%p\tnil\n"
                                      "false\t'%p' is not available in a config\n");
}

TEST(no_loop_outlasts_the_time_limit) {
  static const char *const loops[] = {
      "\nwhile true do end",
      "\nwhile true do pcall(function() while true do end end) end",
      "\nxpcall(error, function() while true do end end)",
      "\nlocal function f() return f() end f()",
      "\nstring.find(('a'):rep(40), ('a?'):rep(40) .. ('a'):rep(40) .. 'b')",
      "\nstring.rep('', math.maxinteger)",
      "\ntable.move({}, 1, math.maxinteger - 1, 2)",
      "\ntable.insert(setmetatable({}, { __len = function() return 1 << 60 end }), 1, nil)",
      "\nlocal t = { __gc = function() repeat until nil end } repeat setmetatable({}, t) until nil",
      "\nlocal _ <close> = setmetatable({}, { __close = function() while true do end end })",
  };
  for (size_t i = 0; i < sizeof loops / sizeof *loops; ++i)
    assert_stopped(loops[i], little_time, "c.lua:2: the config ran for more than 0.2 seconds");
}

TEST(nothing_outgrows_the_memory_limit) {
  static const char *const hogs[] = {
      "local t = {} while true do t[#t + 1] = 1 end",
      "local t while true do t = { t } end",
      "local s = 'x' while true do s = s .. s end",
      "while true do pcall(string.rep, 'x', 1 << 30) end",
      "local s = ('x'):rep(1 << 20) s:gsub('.', s)",
      "local function f() return 1 + f() end f()",
  };
  for (size_t i = 0; i < sizeof hogs / sizeof *hogs; ++i)
    assert_stopped(hogs[i], little_memory, ": the config needs more than 8 MiB of memory");
}

TEST(a_stack_overflow_is_a_mistake_not_a_crash) {
  static const bad_config configs[] = {
      {"local function f() return 1 + f() end f()", "c.lua:1: stack overflow"},
      {"local function f() string.gsub('x', '.', f) end f()", "stack overflow"},
      {0}};
  assert_configs_refused(configs);
}

TEST(a_finaliser_left_behind_never_runs) {
  put_file("c.lua", "kept = setmetatable({}, { __gc = function() while true do end end })\n"
                    "gemm { dtype = 'f16' }");
  assert_prints("gemm_f16_64x64x32\ngemm_f16_general\n", "toy list c.lua --arch gfx942");
}

TEST(the_command_line_stops_an_endless_printing_loop) {
  put_file("c.lua", "while true do print 'again' end");
  assert_refused("c.lua:1: the config ran for more than 5 seconds", "toy list c.lua");
  assert_in_range(strlen(shell_errors()), 60000, 70000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(nothing_reaches_outside),
      in_scratch(changing_the_library_does_not_change_the_reader),
      in_scratch(nothing_differs_between_runs),
      in_scratch(no_loop_outlasts_the_time_limit),
      in_scratch(nothing_outgrows_the_memory_limit),
      in_scratch(a_stack_overflow_is_a_mistake_not_a_crash),
      in_scratch(a_finaliser_left_behind_never_runs),
      in_scratch(the_command_line_stops_an_endless_printing_loop),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
