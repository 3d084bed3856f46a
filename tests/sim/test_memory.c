// Allocations, copies and regions.
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/sim/support/kernels.h"
#include "tools/sim/state/device_memory.h"

static long peak_mebibytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss >> 10;
}

TEST(memory_costs_only_what_is_touched) {
  use_device((ts_sim_options){.arch = "gfx942"});
  sim_module *module = load(assemble("gfx942", "s_add_u32 s5, s5, s2; v_mov_b32 v3, s2;"
                                               "global_store_dword v1, v3, s[4:5]"));
  long before = peak_mebibytes();
  const size_t size = (size_t)64 << 30;
  uint32_t *out = device_copy(NULL, size);
  out[size / 8 + 64] = 7;
  assert_ok(hipMemset((char *)out + 1, 0, size - 2));
  assert_ok(launch(module, "k", 16, 64, out, NULL));
  for (size_t block = 0; block < 16; block++)
    assert_int_equal(out[(block << 30) + 63], block);
  assert_int_equal(out[size / 8 + 64], 0);
  assert_in_range(peak_mebibytes() - before, 0, 64);
  assert_ok(hipFree(out) || hipModuleUnload(module));
}

TEST(copies_and_fills_stay_inside_their_allocation) {
  use_device((ts_sim_options){0});
  char *first = device_copy("abcdefgh", 8), *second = device_copy(NULL, 8), back[9] = "";
  assert_ok(hipMemsetD16(second, 0x2d2b, 4));
  assert_ok(hipMemset(second + 7, '!', 1));
  assert_ok(hipMemcpy2D(second, 3, first, 4, 2, 2, 3));
  assert_ok(hipMemcpyDtoH(back, second, 8));
  assert_string_equal(back, "ab+ef-+!");
  assert_fails(hipMemcpyDtoH(back, second + 1, 8), SIM_INVALID_VALUE, "not inside one allocation");
  assert_fails(hipMemcpyHtoD(back, first, 1), SIM_INVALID_VALUE, "not inside one allocation");
  assert_fails(hipMemcpy(first, NULL, 1, 4), SIM_INVALID_VALUE, "not inside one allocation");
  assert_fails(hipMemcpy(first, back, 1, 9), SIM_INVALID_VALUE, "not a kind of copy");
  assert_fails(hipMemsetD32(first, 0, 3), SIM_INVALID_VALUE, "12 bytes");
  assert_fails(hipMemsetD32(first, 0, SIZE_MAX / 2), SIM_INVALID_VALUE, "cannot be");
  assert_fails(hipFree(first + 1), SIM_INVALID_VALUE, "no allocation starts");
  assert_ok(hipFree(first) || hipFree(second) || hipFree(NULL));
  assert_fails(hipFree(first), SIM_INVALID_VALUE, "no allocation starts");
  assert_fails(hipMalloc((void **)&first, SIZE_MAX), SIM_OUT_OF_MEMORY, "cannot reserve");
}

enum { ARENA = 256 };

static uint64_t below(int limit) {
  return (uint64_t)(random() % limit);
}

// Marks its bytes: 1 for readable, 2 for writable too.
static void declare_random_region(char *arena, char *rights) {
  uint64_t start = below(20);
  ts_sim_region r = {"r",       arena + start, below(7),  below(5),
                     below(24), below(4),      below(40), below(2)};
  assert_true(ts_sim_declare_region(&r));
  for (uint64_t i = 0; i < r.batches * r.rows * r.row_bytes; i++) {
    char *right = &rights[start + i % r.row_bytes + i / r.row_bytes % r.rows * r.row_stride +
                          i / r.row_bytes / r.rows * r.batch_stride];
    if (*right < 2) *right = r.read_only ? 1 : 2;
  }
}

TEST(regions_allow_exactly_their_bytes) {
  char *arena = device_copy(NULL, ARENA);
  for (int trial = 0; trial < 2000; trial++) {
    char rights[ARENA + 4] = {0};
    ts_sim_clear_regions();
    for (int i = 0; i <= trial % 3; i++)
      declare_random_region(arena, rights);
    for (int at = 0; at < ARENA; at++) {
      int size = 1 + (int)below(4), writing = (int)below(2);
      bool allowed = true;
      for (int i = 0; i < size; i++)
        allowed &= rights[at + i] > writing;
      memory_span span;
      assert_int_equal(memory_find_span((uintptr_t)arena + at, size, writing, &span), allowed);
      // Later accesses trust the whole span.
      for (uint64_t byte = span.begin; allowed && byte < span.end; byte++)
        assert_true(rights[byte - (uintptr_t)arena] > writing);
    }
  }
  ts_sim_clear_regions();
  assert_true(memory_find_span((uintptr_t)arena, ARENA, true, &(memory_span){0}));
  assert_false(ts_sim_declare_region(&(ts_sim_region){"A", arena, 2, 2, ARENA - 1, 1, 0, false}));
  assert_contains(ts_sim_fault(), "A does not lie inside one allocation");
  assert_false(ts_sim_declare_region(&(ts_sim_region){"A", arena, 2, 3, 1ull << 63, 1, 0, false}));
  assert_ok(hipFree(arena));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(memory_costs_only_what_is_touched),
      cmocka_unit_test(copies_and_fills_stay_inside_their_allocation),
      cmocka_unit_test(regions_allow_exactly_their_bytes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
