// `tune --predict` and `diff`'s predicted speeds. No test depends on a predicted number.
#include "tests/support/scratch.h"

#define PREDICT "tilesmith tune set --predict --arch gfx942 "
#define SMALL "gemm_bf16_16x16x64_w1x1_a16x16x16_lockstep2_spread"
#define LARGE "gemm_bf16_128x128x64_w2x2_a16x16x16_lockstep2_spread"
#define BIG "gemm m=4096 n=4096 k=4096 dtype=bf16"
#define TINY "gemm m=16 n=16 k=64 dtype=bf16"
#define VERSION(number) "# Tilesmith tuning table, version " #number "\n"
#define MEASURED_BIG "gfx942 cus=304 | " BIG " | " SMALL " split=1 us=9.00\n"
// General instances take the longest to compile, and a prediction needs none.
#define GENERATE "tilesmith generate c.lua --only '*_spread' "

static int build_set(void **state) {
  if (enter_scratch(state)) return -1;
  put_file("c.lua", "gemm { arch = 'gfx942', tile = each { { 16, 16, 64 }, { 128, 128, 64 } } }\n"
                    "gemm { arch = each { 'gfx90a', 'gfx950' }, tile = { 16, 16, 64 } }\n");
  put_file("big.txt", BIG "\n");
  return shell(GENERATE "-o set && ninja -C set kernels && cp -a set small && "
                        "tilesmith generate c.lua --only '*_16x16x64_*_spread' -o small");
}

// A copy of the set, with an edit to the large tile's kernel.
static void put_edited(const char *folder, const char *edit) {
  assert_runs("cp -a set %s && sed -i '%s' %s/gfx942/" LARGE ".hip && ninja -C %s kernels", folder,
              edit, folder, folder);
}

TEST(a_predicted_table_is_marked_all_the_way_to_selection) {
  assert_runs(PREDICT BIG " -o t.txt --json >t.json");
  assert_contains(file_text("t.txt"), VERSION(2) "gfx942 cus=304 | " BIG " | " LARGE " split=");
  assert_contains(file_text("t.txt"), " predicted_untuned_us=");
  assert_lacks(file_text("t.txt"), " us=");
  assert_runs("grep '\"won\": true' t.json | grep '" LARGE ".*\"predicted_us\": [1-9]'");
  assert_runs("tail -n 1 t.json | grep '\"tuned\": 1.*\"predicted\": true'");
  assert_lacks(file_text("t.json"), "\"us\"");

  assert_runs(GENERATE "--tuning t.txt -o tuned && tilesmith select tuned --arch gfx942 " BIG);
  assert_contains(shell_output(), "why        predicted: ");
  assert_runs("tilesmith select tuned --arch gfx942 --json " BIG);
  assert_contains(shell_output(), "\"predicted\", \"measured_us\": null, \"predicted_us\": ");
  assert_runs("tilesmith select tuned --arch gfx942 gemm m=4088 n=4096 k=4096");
  assert_contains(shell_output(), "why        nearby_predicted: ");
  assert_contains(file_text("tuned/manifest.json"), "\"format\": 2,");

  put_file("measured.txt", MEASURED_BIG);
  assert_runs(GENERATE "--tuning measured.txt --tuning t.txt -o tuned && "
                       "tilesmith select tuned --arch gfx942 --for big.txt");
  assert_contains(shell_output(), SMALL " (measured)");
  assert_contains(file_text("tuned/manifest.json"), "\"format\": 1,");
}

TEST(chooses_cards_as_predict_does) {
  assert_runs("tilesmith tune set --predict " TINY " -o cards.txt");
  assert_contains(shell_output(), " on gfx950: predicted ");
  assert_contains(shell_output(), "cards.txt: 1 predicted for gfx950 (MI355X, 256 CUs");
  assert_runs(PREDICT TINY " -o cards.txt --compute-units 80");
  assert_prints("gfx942 cus=304\ngfx950 cus=256\ngfx942 cus=80\n",
                "grep -o '^gfx[^ ]* cus=[0-9]*' cards.txt");
  assert_prints("1\n", "grep -c version cards.txt");
}

TEST(predicts_from_a_config) {
  put_file("open.lua", "gemm { tile = { 16, 16, 64 }, open = true }\n");
  assert_runs("tilesmith tune open.lua --predict --arch gfx942,gfx950 " TINY
              " epilogue=add --candidates 1 -o own.txt");
  assert_contains(shell_errors(), "building 2 candidates for gfx942 and gfx950 in own.txt.set\n");
  assert_prints("2\n", "grep -c '_spread_add split=1 predicted_us=' own.txt");
}

TEST(a_script_makes_a_table_from_layers) {
  put_file("layers.txt", "counts 1 4 # tokens\r\ngemm m=@ n=64 k=64\r\ngemm m=2 n=64 k=64\r\n");
  put_file("made.txt", MEASURED_BIG);
  assert_runs("$ROOT/tools/predict-table gfx950 made.txt layers.txt --candidates 1");
  assert_contains(file_text("made.txt"), VERSION(2) "# Predicted, not measured");
  assert_prints("m=1\nm=2\nm=4\n", "grep -o ' m=[0-9]*' made.txt | tr -d ' '");
  put_file("layers.txt", "gemm m=@ n=64 k=64\n");
  assert_refused("layers.txt:1: no `counts`",
                 "$ROOT/tools/predict-table gfx950 made.txt layers.txt");
  assert_contains(file_text("made.txt"), "m=4 ");
}

// After a change of kernels, tools/predict-table makes them anew.
TEST(the_stock_tables_have_no_stale_row) {
  static const char *const tables[][2] = {{"gfx942", "mi300x"}, {"gfx950", "mi355x"}};
  for (size_t i = 0; i < 2; ++i) {
    assert_runs("grep -v '^#' $ROOT/configs/tuning/%s.txt | cut -d'|' -f2 >lines.txt && "
                "tilesmith generate full --arch %s --tuning %s --for lines.txt -o stock",
                tables[i][1], tables[i][0], tables[i][1]);
    assert_string_equal(shell_errors(), "");
    assert_runs("test $(tilesmith select stock --json --for lines.txt | "
                "grep -c '\"basis\": \"predicted\"') = $(wc -l <lines.txt) -a -s lines.txt");
  }
  assert_runs("grep -v ^counts $ROOT/tools/tune/stock_layers.txt | sed s/@/64/g | "
              "tilesmith list full --arch gfx950 --for -");
}

TEST(never_predicts_over_a_measured_row) {
  put_file("mixed.txt", VERSION(1) MEASURED_BIG);
  assert_runs(PREDICT "--for big.txt --again -o mixed.txt");
  assert_contains(shell_output(), "0 improved, 1 measured already\n");
  assert_string_equal(file_text("mixed.txt"), VERSION(1) MEASURED_BIG);

  assert_runs(PREDICT "--for big.txt '" TINY "' --shard 1/2 -o mixed.txt");
  assert_contains(file_text("mixed.txt"), MEASURED_BIG VERSION(2) "gfx942 cus=304 | " TINY);
  assert_runs(PREDICT TINY " -o mixed.txt");
  assert_contains(shell_output(), "0 improved, 1 in the table already\n");
  assert_runs(PREDICT TINY " -o mixed.txt --again");
  assert_prints("2 2\n", "echo $(grep -c predicted_us mixed.txt) $(grep -c version mixed.txt)");
}

TEST(a_wrong_instance_is_never_predicted_to_win) {
  put_edited("racy", "/ts_barrier/d");
  assert_status(1, "tilesmith tune racy --predict --arch gfx942 " BIG " -o racy.txt");
  assert_contains(shell_errors(), LARGE " is wrong");
  assert_lacks(file_text("racy.txt"), LARGE);
}

TEST(tune_refuses_what_it_cannot_predict_or_would_ignore) {
  const char *const cases[][2] = {
      {"set --predict --arch gfx90a", "not calibrated for gfx90a"},
      {"set --predict --compute-units 7", "with 7 CUs, only for gfx942 with 304"},
      {"c.lua --predict", "with a config needs --arch"},
      {"c.lua --predict --arch gfx90a", "not calibrated for gfx90a"},
      {"set --predict --timeout 30", "--timeout is for kernels on a GPU"},
      {"set --arch gfx942", "go with --predict"},
      {"set --compute-units 80", "go with --predict"},
      {"--merge --predict", "no --for or other option of timing"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    assert_refused(cases[i][1], "tilesmith tune %s " TINY " -o none.txt", cases[i][0]);
  assert_false(file_exists("none.txt") || file_exists("none.txt.set"));
}

#define DIFF(sets) "tilesmith diff " sets " --arch gfx942 --for big.txt "

TEST(diff_fails_on_a_predicted_slowdown_only_if_asked) {
  assert_runs(DIFF("set small"));
  assert_contains(shell_output(), "% longer\n");
  assert_contains(shell_output(), "): 0 faster, 1 slower by up to ");
  assert_status(1, DIFF("set small") "--max-slowdown 20%% --json");
  assert_contains(shell_output(), "\"too_slow\": true");
  assert_contains(shell_output(), "\"predicted_us\": ");
  assert_contains(shell_errors(), "--max-slowdown 20% fails 1 problem");
  assert_runs(DIFF("set small") "--max-slowdown 1e6");
  assert_runs(DIFF("small set") "--max-slowdown 0");
  assert_contains(shell_output(), "% less time\n");
  assert_runs(DIFF("set set") "--max-slowdown 0 --check");
  assert_runs("tilesmith diff set small --for big.txt");
  assert_contains(shell_output(), "predicted on gfx950");
  assert_lacks(shell_output(), "gfx90a");
}

// Without the source, as after a change of a header or the compiler, only the code tells.
TEST(diff_sees_slower_code_under_the_same_name) {
  put_edited("slow", "s/ts_barrier();/& asm volatile(\".rept 100\\\\ns_nop 15\\\\n.endr\");/");
  assert_status(1, "rm slow/gfx942/*.hip && " DIFF("set slow") "--max-slowdown 5");
  assert_contains(shell_output(), "changed  gfx942  " BIG);
  assert_contains(shell_output(), "% longer, past --max-slowdown\n");
  assert_contains(shell_output(), "instances: 0 added, 0 removed, 0 changed\n");
}

TEST(diff_lets_nothing_pass_that_it_cannot_predict) {
  put_file("huge.txt", "gemm m=1024 n=1024 k=262144 batch=400\n");
  assert_runs("cp -a set large && tilesmith generate c.lua --only " LARGE " -o large");
  assert_runs(DIFF("large small") "--for huge.txt");
  assert_contains(shell_output(), "  not predicted: in the old set: it takes ");
  assert_status(1, DIFF("large small") "--for huge.txt --max-slowdown 1e6");
  put_file("empty.txt", "gemm m=0 n=64 k=64\n");
  assert_runs("tilesmith diff large small --for empty.txt --max-slowdown 0");
  assert_contains(shell_output(), "predicted to take as long\n");

  assert_runs("cp -a set partial && rm partial/gfx942/" LARGE ".hsaco && " DIFF("set partial"));
  assert_contains(shell_output(), "1 as before\n");
  assert_status(1, DIFF("set partial") "--max-slowdown 5");
  assert_contains(shell_output(), LARGE ".hsaco has not been compiled");

  assert_runs("rm partial/gfx942/*.hsaco && " DIFF("small partial"));
  assert_lacks(shell_output(), "predicted");
  assert_string_equal(shell_errors(), "");
  assert_refused("has not been compiled", DIFF("small partial") "--max-slowdown 5");
  assert_refused("cannot judge gfx90a", "tilesmith diff set set --for big.txt --max-slowdown 5");
  assert_refused("needs problems", "tilesmith diff set set --max-slowdown 5");
  assert_refused("takes a percentage", DIFF("set set") "--max-slowdown 2,5");
  assert_refused("takes a percentage", DIFF("set set") "--max-slowdown nan");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_predicted_table_is_marked_all_the_way_to_selection),
      cmocka_unit_test(chooses_cards_as_predict_does),
      cmocka_unit_test(predicts_from_a_config),
      cmocka_unit_test(a_script_makes_a_table_from_layers),
      cmocka_unit_test(the_stock_tables_have_no_stale_row),
      cmocka_unit_test(never_predicts_over_a_measured_row),
      cmocka_unit_test(a_wrong_instance_is_never_predicted_to_win),
      cmocka_unit_test(tune_refuses_what_it_cannot_predict_or_would_ignore),
      cmocka_unit_test(diff_fails_on_a_predicted_slowdown_only_if_asked),
      cmocka_unit_test(diff_sees_slower_code_under_the_same_name),
      cmocka_unit_test(diff_lets_nothing_pass_that_it_cannot_predict),
  };
  return cmocka_run_group_tests(tests, build_set, leave_scratch);
}
