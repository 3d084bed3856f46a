// Correct kernels pass, and every planted fault fails for its own reason.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/mock_device.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"

TEST(passes_every_instance_on_its_edges) {
  for (size_t i = 0; i < mock_set.instance_count; ++i) {
    const ts_instance *instance = &mock_set.instances[i];
    if (!instance->code) continue;
    device *dev = open_device(instance->arch);
    check_instance(dev, instance, &result);
    assert_passed();
    assert_in_range(result.shapes_run, 10, 20);
    assert_int_equal(result.shapes_refused, instance->row.gemm.box_a ? 1 : 0); // k=0
    assert_in_range(rigged_mock->allocations, 3, 8);
    device_close(dev);
  }
}

TEST(passes_random_shapes) {
  device *dev = open_device("gfx942");
  for (uint64_t seed = 0; seed < 120; ++seed) {
    check_random_shape(dev, &mock_set.instances[seed % 6], seed, &result);
    assert_passed();
    assert_int_equal(result.shapes_run, 1);
  }
  device_close(dev);
}

TEST(passes_odd_strides) {
  static const char *const lines[] = {
      "gemm m=0 n=64 k=64",
      "gemm m=8 n=0 k=64 epilogue=bias",
      "gemm m=8 n=8 k=8 batch=0",
      "gemm m=9 n=7 k=0 epilogue=bias",
      "gemm m=5 n=6 k=7 batch=3 lde=20 stride_e=6 epilogue=add in_place=1",
      "gemm m=5 n=6 k=7 batch=3 stride_a=2 stride_b=0 stride_d=1 epilogue=bias+mul",
      "gemm m=5 n=6 k=7 batch=3 lda=30000000 stride_a=9 lde=30000000 stride_e=4000",
  };
  device *dev = open_device("gfx942");
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i) {
    check_line(dev, lines[i], NULL);
    assert_passed();
  }
  device_close(dev);
}

TEST(touches_little_of_operands_past_4_gib) {
  struct rusage before, after;
  getrusage(RUSAGE_SELF, &before);
  assert_caught(WRITES_GAP, "gemm m=40 n=64 k=64 lda=70000000 lde=70000000",
                "wrote in a gap of E, at byte 140000128");
  getrusage(RUSAGE_SELF, &after);
  assert_in_range(after.ru_maxrss - before.ru_maxrss, 0, 512 << 10); // KiB, with huge pages
}

TEST(allows_the_truncation_of_tensor_cores) {
  static const char *const lines[] = {"gemm m=64 n=64 k=1 dtype=f16 out=f32",
                                      "gemm m=96 n=96 k=16 dtype=f16 out=f32",
                                      "gemm m=32 n=32 k=512 dtype=f16 out=f32 split_k=1",
                                      "gemm m=6 n=6 k=65536 dtype=f16 out=f32 split_k=1"};
  device *dev = open_device("gfx942");
  host_gemm_fault = LIKE_TENSOR_CORES;
  for (size_t i = 0; i < sizeof lines / sizeof *lines; ++i) {
    check_line(dev, lines[i], NULL);
    assert_passed();
    print_message("%s uses %.3f of the bound\n", lines[i], result.bound_used);
    assert_true(result.bound_used < 0.5);
  }
  assert_true(result.bound_used > 0.005); // the bound is not far looser than it must be
  device_close(dev);
}

#define ONLY_HARD "with hard values"

TEST(catches_what_only_hard_values_show) {
  assert_caught(OVERFLOWS_BETWEEN_SLICES, "gemm m=8 n=8 k=256 dtype=f16 split_k=2", ONLY_HARD);
  assert_caught(MULTIPLIES_BY_ZERO, "gemm m=16 n=16 k=32 epilogue=bilinear beta=0", ONLY_HARD);
  assert_caught(MULTIPLIES_BY_ZERO, "gemm m=16 n=16 k=32 epilogue=bilinear alpha=0", ONLY_HARD);
  assert_caught(RECTIFIES_NAN, "gemm m=8 n=8 k=32 epilogue=relu", ONLY_HARD);
  assert_caught(FLUSHES_SUBNORMALS, "gemm m=8 n=8 k=2 dtype=f16 out=f32 layout=tn", ONLY_HARD);
}

TEST(catches_a_dropped_k_tile) {
  assert_caught(DROPS_K_TILE, "gemm m=4 n=4 k=65536 split_k=1", "are wrong");
  assert_caught(DROPS_K_TILE, "gemm m=4 n=4 k=65536 dtype=f32 split_k=64", "are wrong");
  assert_caught(DROPS_K_TILE, "gemm m=4 n=4 k=65536 dtype=i8", "are wrong");
  assert_caught(DROPS_K_TILE, "gemm m=16 n=16 k=256 out=f32 split_k=4 reduce=atomic", "are wrong");
}

TEST(catches_wrong_rounding) {
  assert_caught(TRUNCATES_STORE, "gemm m=4 n=4 k=64", "are wrong");
  assert_caught(TRUNCATES_STORE, "gemm m=16 n=16 k=4096 dtype=f16 epilogue=bias+silu", "are wrong");
  assert_caught(TRUNCATES_STORE, "gemm m=4 n=4 k=65536 dtype=f16 split_k=1", "are wrong");
  assert_caught(ROUNDS_TIES_AWAY, "gemm m=8 n=8 k=8 dtype=i8 out=i32 epilogue=bilinear alpha=0.5",
                "are wrong");
  assert_caught(USES_TF32, "gemm m=8 n=8 k=256 dtype=f32", "are wrong");
  assert_caught(SKIPS_ELEMENT_ROUNDING, "gemm m=8 n=8 k=64 a_op=halve epilogue=swish", "are wrong");
}

TEST(catches_a_wrong_epilogue) {
  assert_caught(SKIPS_BIAS, "gemm m=8 n=8 k=4096 epilogue=bias", "are wrong");
  assert_caught(SKIPS_BIAS, "gemm m=8 n=8 k=4096 dtype=i8 epilogue=bias", "are wrong");
  assert_caught(COARSE_TANH, "gemm m=32 n=32 k=32 epilogue=gelu_tanh", "are wrong");
  assert_caught(IGNORES_ALPHA, "gemm m=8 n=8 k=64 alpha=2", "are wrong");
  assert_caught(IGNORES_BETA, "gemm m=8 n=8 k=64 epilogue=add beta=2", "are wrong");
  assert_caught(SWAPS_GELUS, "gemm m=16 n=16 k=32 epilogue=gelu", "are wrong");
  assert_caught(ADDS_D_FOR_EACH_SLICE,
                "gemm m=8 n=8 k=128 out=f32 split_k=2 reduce=atomic epilogue=add", "are wrong");
}

TEST(catches_an_unwritten_element) {
  assert_caught(SKIPS_ELEMENT, "gemm m=8 n=8 k=8",
                "1 of 64 elements are wrong, in rows 2 to 2 and columns 0 to 0; E[0][2][0] is");
  assert_caught(SKIPS_ELEMENT, "gemm m=8 n=8 k=8 dtype=i8 out=i32", "1 of 64");
}

TEST(catches_stray_reads) {
  assert_caught(READS_PAST_K, "gemm m=8 n=8 k=7 lda=8 ldb=8", "nan");
  assert_caught(READS_PAST_K, "gemm m=8 n=8 k=7 epilogue=relu", "are wrong");
  assert_caught(READS_OLD_WORKSPACE, "gemm m=8 n=8 k=64 out=f32 split_k=2", "two runs differ");
}

TEST(catches_stray_writes) {
  assert_caught(WRITES_GAP, "gemm m=8 n=8 k=8 lde=9", "in a gap of E, at byte 34");
  assert_caught(WRITES_GAP, "gemm m=2 n=8 k=8", "past the end of E, at byte 32");
  assert_caught(WRITES_BEFORE_E, "gemm m=8 n=8 k=8 offset=1", "before the start of E");
  assert_caught(WRITES_PAST_WORKSPACE, "gemm m=8 n=8 k=64 split_k=2", "the end of the workspace");
  assert_caught(WRITES_A, "gemm m=8 n=8 k=8", "changed the input A, in row 0");
}

TEST(names_the_edge_shape_that_fails) {
  device *dev = open_device("gfx942");
  host_gemm_fault = SKIPS_ELEMENT;
  check_instance(dev, &mock_set.instances[4], &result);
  assert_int_equal(result.outcome, CHECK_FAILED);
  check_result first = result;
  assert_int_equal(check_line(dev, first.problem, first.instance), CHECK_FAILED);
  assert_string_equal(result.why.message, first.why.message);
  device_close(dev);
}

TEST(never_passes_what_did_not_run) {
  device *dev = open_device("gfx942");
  assert_int_equal(check_line(dev, "gemm m=8 n=8 k=8 layout=nn", "bf16_tiled"), CHECK_FAILED);
  assert_contains(result.why.message, "bf16_tiled does not serve");
  assert_int_equal(check_line(dev, "gemm m=8 n=8 k=8 dtype=f16", "f16_unbuilt"), CHECK_FAILED);
  assert_int_equal(check_line(dev, "gemm m=65536 n=65536 k=65536", NULL), CHECK_SKIPPED);
  assert_contains(result.why.message, "too large for the reference");
  assert_int_equal(
      check_line(dev, "gemm m=250000 n=250000 k=1 out=f32 epilogue=add+add+add+add", NULL),
      CHECK_SKIPPED);
  assert_contains(result.why.message, "too large for the host");
  check_instance(dev, &mock_set.instances[mock_set.instance_count - 1], &result); // for sm_90
  assert_int_equal(result.outcome, CHECK_FAILED);
  assert_contains(result.why.message, "refuses every shape");
  device_close(dev);
}

TEST(skips_the_rest_when_a_fault_spoils_the_gpu) {
  device *dev = open_device("sm_90");
  rigged_mock->failing_call = "cuStreamSynchronize";
  assert_int_equal(check_line(dev, "gemm m=8 n=8 k=8", NULL), CHECK_FAILED);
  assert_contains(result.why.message, "cuStreamSynchronize failed");
  assert_int_equal(check_line(dev, "gemm m=8 n=8 k=8", NULL), CHECK_SKIPPED);
  assert_contains(result.why.message, "earlier fault");
  device_close(dev);
}

static void hang(const mock_launch *launch) {
  (void)launch;
  sleep(20);
}

TEST(gives_up_on_a_kernel_that_hangs) {
  int ends[2], status;
  assert_int_equal(pipe(ends), 0);
  pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDERR_FILENO);
    device *dev = open_device("sm_90");
    dev->options.gpu_seconds = 1;
    rigged_mock->run_kernel = hang;
    check_line(dev, "gemm m=8 n=8 k=8", "bf16_any");
    _exit(0);
  }
  close(ends[1]);
  char words[256] = "";
  assert_true(read(ends[0], words, sizeof words - 1) > 0);
  close(ends[0]);
  assert_contains(words, "after 1 s: 'gemm m=8 n=8 k=8 dtype=bf16' --instance bf16_any");
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(WEXITSTATUS(status), EXIT_CHECK_FAILED);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(passes_every_instance_on_its_edges),
      cmocka_unit_test(passes_random_shapes),
      cmocka_unit_test(passes_odd_strides),
      cmocka_unit_test(touches_little_of_operands_past_4_gib),
      cmocka_unit_test(allows_the_truncation_of_tensor_cores),
      cmocka_unit_test(catches_what_only_hard_values_show),
      cmocka_unit_test(catches_a_dropped_k_tile),
      cmocka_unit_test(catches_wrong_rounding),
      cmocka_unit_test(catches_a_wrong_epilogue),
      cmocka_unit_test(catches_an_unwritten_element),
      cmocka_unit_test(catches_stray_reads),
      cmocka_unit_test(catches_stray_writes),
      cmocka_unit_test(names_the_edge_shape_that_fails),
      cmocka_unit_test(never_passes_what_did_not_run),
      cmocka_unit_test(skips_the_rest_when_a_fault_spoils_the_gpu),
      cmocka_unit_test(gives_up_on_a_kernel_that_hangs),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
