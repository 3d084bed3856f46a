// `tilesmith tune` on real gfx942 kernels, behind a mock GPU with a scripted clock, and the way of
// its table into a set.
#include "tests/support/scratch.h"

#define TUNE ON_MOCK "tilesmith tune set "
// The cost model prefers the small tile and a split, and the clock the opposite.
#define LARGE_WINS "MOCK_TIMES=finish=50,gemm_bf16_64x64x32=10 "
#define SMALL "gemm_bf16_32x32x32_w2x2_a16x16x16_lockstep2_spread"
#define LARGE "gemm_bf16_64x64x32_w2x2_a16x16x16_lockstep2_spread"
#define GEMM "gemm m=32 n=64 k=512 dtype=bf16"
#define DECODE "attention heads=4 kv_heads=1 q_len=1 kv_len=200 dim=64 dtype=bf16 page=16"

static int build_set(void **state) {
  if (enter_scratch(state)) return -1;
  put_file("gemm.lua",
           "gemm { arch = 'gfx942', tile = each { { 32, 32, 32 }, { 64, 64, 32 } } }\n");
  put_file("c.lua", "include 'gemm.lua'\n"
                    "flatmm { arch = 'gfx942', weights = 'int4', tile = { 16, 64, 128 } }\n"
                    "moe { arch = 'gfx942', tile = { 16, 64, 64 } }\n"
                    "attention { arch = 'gfx942', dim = 64, tile = { 16, 64 }, paged = true }\n");
  put_file("p.txt", GEMM "\nflatmm m=8 n=64 k=512 weights=int4\n"
                         "moe tokens=3 hidden=256 inter=64 experts=4 topk=2\n" DECODE "\n");
  return shell("tilesmith build c.lua -o set");
}

TEST(tunes_all_operators_and_the_set_selects_the_winners) {
  assert_runs(LARGE_WINS TUNE "--for p.txt -o all.txt --candidates all --json >all.json");
  assert_contains(file_text("all.txt"), "gfx942 cus=304 | " GEMM " | " LARGE " split=1 us=10.00 ");
  assert_prints("4 4\n", "echo $(grep -c '\"won\": true' all.json) "
                         "$(grep -c '\"untuned\": true' all.json)");
  assert_runs("grep '\"untuned\": true' all.json | grep -q " SMALL);
  assert_runs("tail -n 1 all.json | grep '\"tuned\": 4.*\"wrong\": 0, \"untuned_share\": 0\\.'");

  assert_runs("cp -a set tuned && tilesmith build c.lua -o tuned --tuning all.txt");
  assert_string_equal(shell_errors(), "");
  assert_prints("4\n", "tilesmith select tuned --for p.txt | grep -c '(measured)$'");
  assert_runs("tilesmith select tuned " GEMM " --ignore-tuning | grep -A1 '^  " SMALL
              "' | grep low");
  assert_runs("tilesmith select tuned gemm m=24 n=64 k=512 | grep -A1 '^  " LARGE
              "' | grep nearby");
  assert_prints("4\n", "tilesmith diff set tuned | grep -c '^added *tuning'");
  assert_runs("tilesmith verify tuned --simulate --for p.txt | grep " LARGE);

  assert_string_equal(shell_errors(), "");
  assert_runs("TILESMITH_SIM_CUS=80 tilesmith verify tuned --simulate " GEMM);
  assert_contains(shell_errors(), "are for 304 CUs, and go unused on a device with 80\n");

  // The compiled registry, with other strides than the line's.
  put_file("main.c",
           "#include \"tilesmith.h\"\n"
           "int main(void) {\n"
           "  ts_context *context;\n"
           "  ts_options options = {sizeof options, .select_for_arch = \"gfx942\"};\n"
           "  ts_gemm_args args = ts_gemm_defaults();\n"
           "  args.m = 32, args.n = args.e.ld = 64, args.k = 512, args.a.ld = args.b.ld = 520;\n"
           "  ts_selection chosen = {sizeof chosen};\n"
           "  return ts_open(ts_linked_set(), &options, &context) ||\n"
           "         ts_gemm_select(context, &args, &chosen) || chosen.measured_us != 10 ||\n"
           "         strcmp(chosen.instance, \"" LARGE "\");\n"
           "}\n");
  assert_runs("cc -Ituned/runtime main.c tuned/libtilesmith.a -ldl -lpthread && ./a.out");

  // Tuning a tuned set measures against the cost model again.
  assert_runs(LARGE_WINS ON_MOCK "tilesmith tune tuned '" GEMM "' -o twice.txt --candidates all");
  assert_runs("test \"$(grep '| gemm' all.txt)\" = \"$(grep '| gemm' twice.txt)\"");
}

TEST(builds_just_the_candidates_of_a_config) {
  put_file("open.lua", "gemm { tile = each { { 32, 32, 32 }, { 64, 64, 32 } }, open = true }\n"
                       "attention { arch = 'gfx942' }\n");
  assert_runs(LARGE_WINS ON_MOCK "tilesmith tune open.lua " GEMM " epilogue=add -o own.txt");
  assert_contains(shell_errors(), "building 3 candidates for gfx942 in own.txt.set\n");
  assert_contains(file_text("own.txt"), " epilogue=add | " LARGE "_add split=1 ");
  assert_runs("tilesmith generate open.lua --arch gfx942 --tuning own.txt -o own && "
              "tilesmith select own " GEMM " epilogue=add | grep measured");

  // Standard input can be read only once.
  assert_runs("echo " GEMM " | " ON_MOCK "tilesmith tune open.lua --for - -o own.txt --set again "
              "--candidates 1");
  assert_contains(shell_errors(), "building 2 candidates for gfx942 in again\n");
  assert_prints("2\n", "grep -c '| gemm' own.txt");

  assert_refused("go with a config, and set is none", TUNE GEMM " -o own.txt -j 2");
  assert_status(1, ON_MOCK "tilesmith tune open.lua norm rows=1 columns=8 -o own.txt");
  assert_contains(shell_errors(), "the set has no norm instance");
}

TEST(reports_measured_beside_predicted_times) {
  assert_runs(LARGE_WINS TUNE GEMM " -o beside.txt --report beside.csv --candidates all");
  assert_contains(shell_output(), " predictions are within 20%; measured over predicted time ");
  assert_runs("tilesmith predict set " GEMM " --json");
  assert_runs("awk -F, '$8 == 1 && ($12 - %f) ^ 2 < 1e-4' beside.csv | grep " SMALL,
              figure("predicted_us"));
  assert_runs("grep -E ',gfx942,304,\"" GEMM "\"," LARGE
              ",1,0,1,[0-9]+,10.00,[0-9.]+,' beside.csv");

  assert_status(1, "MOCK_BROKEN=" LARGE " " TUNE GEMM " -o beside.txt --report beside.csv --again");
  assert_runs("grep -E '" LARGE ",1,0,0,0,,.*\"with split ' beside.csv");
  assert_prints("1\n", "grep -c predicted_us beside.csv");

  assert_refused("p.txt is not a report", TUNE GEMM " -o no.txt --report p.txt");
  assert_refused("both name no.txt", TUNE GEMM " -o no.txt --report no.txt");
  assert_refused("--predict measures none", TUNE GEMM " -o no.txt --report no.csv --predict");
  assert_refused("not calibrated for gfx942 with 228 CUs",
                 "TILESMITH_SIM_CUS=228 " ON_MOCK "tilesmith tune gemm.lua " GEMM
                 " -o no.txt --report no.csv");
  assert_false(file_exists("no.txt") || file_exists("no.csv") || file_exists("no.txt.set"));
}

TEST(one_script_builds_checks_and_measures) {
  assert_runs("echo " GEMM " | " ON_MOCK "$ROOT/tools/measure --for - --candidates 1");
  assert_contains(shell_output(), "Please send us measured/times.csv");
  assert_contains(file_text("measured/times.csv"), GEMM);
  assert_contains(file_text("measured/log.txt"), "1 tuned on ");
  assert_runs("tilesmith list full --arch gfx950 --for $ROOT/tools/benchmark/amd_card.txt");
  if (file_exists("/dev/kfd")) return;
  assert_status(1, "env -u TILESMITH_HIP_LIBRARY $ROOT/tools/measure");
  assert_contains(shell_errors(), "this machine has no AMD GPU");
}

TEST(a_wrong_instance_never_wins_however_fast) {
  // The reference's check launches three times, so the second fault shows only on the problem.
  for (int from = 1; from <= 4; from += 3) {
    assert_status(1,
                  "MOCK_BROKEN=" LARGE " MOCK_BROKEN_FROM=%d " LARGE_WINS TUNE "'" GEMM
                  "' -o wrong.txt --again --candidates all",
                  from);
    assert_contains(shell_errors(), LARGE " is wrong");
    assert_contains(shell_errors(), from == 1 ? "on 'gemm m=" : "of the output");
    assert_contains(shell_output(), ", 1 wrong\n");
    assert_lacks(file_text("wrong.txt"), LARGE);
  }
  assert_status(1, "MOCK_BROKEN=general " TUNE "'" GEMM "' -o unjudged.txt");
  assert_contains(shell_errors(), "not tuned: gemm_bf16_");
  assert_lacks(file_text("unjudged.txt"), "gemm");
}

TEST(the_models_choice_stays_unless_clearly_beaten) {
  assert_runs("MOCK_TIMES=64x64x32=99.5 " TUNE "'gemm m=32 n=64 k=32' -o close.txt");
  assert_contains(shell_output(), "as untuned, " SMALL);
  assert_contains(shell_output(), "reached 99.5% of the best");
}

TEST(resumes_after_an_interruption_and_within_a_budget) {
  put_file("resumed.txt", "# ours");
  assert_status(137, "MOCK_KILLS=flatmm " TUNE "--for p.txt -o resumed.txt; exit");
  assert_contains(file_text("resumed.txt"), "# ours\ngfx942 cus=304 | " GEMM);
  assert_runs("MOCK_STALLS=flatmm " TUNE "--for p.txt -o resumed.txt --budget 1");
  assert_contains(shell_output(), "0 improved, 1 in the table already, 3 left\n");
  assert_runs(TUNE "--for p.txt '" GEMM "' -o resumed.txt --candidates 1");
  assert_contains(shell_output(), "resumed.txt: 3 tuned");
  assert_prints("4\n", "grep -c cus= resumed.txt");

  assert_runs("sed -i 's/| gemm_[^ ]*/| gemm_gone/' resumed.txt");
  assert_runs(LARGE_WINS TUNE "--for p.txt -o resumed.txt --candidates all");
  assert_contains(shell_output(), "resumed.txt: 1 tuned");
  assert_prints("merged.txt: 4 rows\n", "tilesmith tune --merge resumed.txt -o merged.txt");
  assert_contains(file_text("merged.txt"), "# ours\ngfx942 cus=304 | " GEMM " | " LARGE);
}

TEST(measures_a_problem_that_has_a_predicted_row) {
  assert_runs("tilesmith tune set --predict --for p.txt -o both.txt --candidates 2");
  assert_prints("4\n", "grep -c predicted_us both.txt");
  assert_runs(TUNE "--for p.txt -o both.txt --candidates 1");
  assert_contains(shell_output(), "both.txt: 4 tuned");
  assert_runs("tac both.txt >reversed.txt && tilesmith tune --merge reversed.txt -o first.txt");
  assert_contains(file_text("first.txt"), "version 1\n");
  assert_lacks(file_text("first.txt"), "predicted");
}

#define ROW(cus, sizes, instance)                                                                  \
  "gfx942 cus=" cus " | gemm " sizes " | " instance " split=1 us=9\n"

TEST(generating_keeps_the_winners_and_reports_rows_that_it_cannot_use) {
  put_file("a.txt", ROW("304", "m=32 n=64 k=512", SMALL) ROW("304", "m=8 n=8 k=8", "gemm_gone"));
  put_file("b.txt", ROW("304", "m=32 n=64 k=512", LARGE) ROW("304", "m=8 n=8 k=7", LARGE));
  put_file("c.txt",
           ROW("228", "m=32 n=64 k=512", LARGE) "sm_90 cus=1 | gemm m=1 n=1 k=1 | x split=1 us=1");
  put_file("one.txt", GEMM);
  assert_runs("tilesmith generate gemm.lua -o few --tuning a.txt --tuning b.txt --for one.txt");
  assert_contains(shell_errors(),
                  "a.txt:2: row left out: the set has no gemm instance called 'gemm_gone'");
  assert_contains(shell_errors(), "b.txt:2: row left out: " LARGE " does not serve");
  assert_true(file_exists("few/gfx942/" LARGE ".hip"));
  assert_false(file_exists("few/gfx942/" SMALL ".hip"));
  assert_runs("tilesmith select few gemm m=8 n=8 k=8 && tilesmith select few " GEMM
              " | grep measured");

  assert_runs("tilesmith generate gemm.lua -o few --tuning c.txt --for one.txt");
  assert_string_equal(shell_errors(), "tilesmith: note: the tuning rows of gfx942 are for 228 CUs, "
                                      "and go unused on a device with 304\n");
  assert_true(file_exists("few/gfx942/" LARGE ".hip") && file_exists("few/gfx942/" SMALL ".hip"));
  assert_runs("grep sm_90 c.txt >d.txt && tilesmith generate gemm.lua -o few --tuning d.txt");
  assert_contains(shell_errors(), "no tuning row is for the set's architectures");
  assert_refused("stock tuning table", "tilesmith generate gemm.lua -o few --tuning h1000");
  assert_refused("one.txt:1: a row of", "tilesmith generate gemm.lua -o few --tuning one.txt");
}

TEST(the_stock_table_has_no_stale_row) {
  assert_runs("tilesmith generate full --arch sm_90 --tuning h100 -o h100");
  assert_string_equal(shell_errors(), "");
  assert_runs("tilesmith select h100 --json --for $ROOT/tests/problems/bench.txt >chosen && "
              "test $(grep -c '\"basis\": *\"measured\"' chosen) = $(wc -l <chosen) -a -s chosen");
}

// At 193 rows this winner's last tiles have one row, and took half as long again as another
// instance.
TEST(a_winner_with_full_tiles_is_not_lent_to_a_ragged_size) {
  put_file("edge.txt",
           "sm_90 cus=132 | gemm m=256 n=2048 k=4096 | "
           "gemm_bf16_64x64x64_w1x1_a64x64x16_producer12 split=1 us=11.77 untuned_us=13.03\n");
  assert_runs("tilesmith generate gemm --arch sm_90 --tuning edge.txt -o edge");
  assert_runs("tilesmith select edge 'gemm m=255 n=2048 k=4096' | grep nearby");
  assert_runs("tilesmith select edge 'gemm m=193 n=2048 k=4096' | grep 'lowest estimate'");
}

TEST(refuses_the_simulator_and_bad_input_without_touching_a_file) {
  assert_status(1, "TILESMITH_HIP_LIBRARY=$(dirname $TILESMITH)/libtilesmith-sim.so "
                   "tilesmith tune set --for p.txt -o none.txt");
  assert_contains(shell_errors(), "tune needs a real GPU");
  assert_contains(shell_errors(), "gfx942: only the simulator");
  assert_status(
      1, "TILESMITH_HIP_LIBRARY=./absent.so tilesmith tune set gemm m=8 n=8 k=8 -o none.txt");
  assert_contains(shell_errors(), "absent.so");
  assert_status(1, "TILESMITH_HIP_LIBRARY=./absent.so "
                   "tilesmith tune quickstart gemm m=8 n=8 k=8 -o none.txt");
  assert_contains(shell_errors(), "or --predict with --arch");
  assert_refused("needs -o TABLE", TUNE "--for p.txt");
  assert_refused("needs problems", TUNE "-o none.txt");
  assert_refused("--candidates takes", TUNE "--for p.txt -o none.txt --candidates some");
  assert_refused("cannot read missing.txt", "tilesmith tune --merge missing.txt -o none.txt");
  assert_false(file_exists("none.txt"));
  assert_refused("p.txt:1: a row of", "cp p.txt before && " TUNE "--for p.txt -o p.txt");
  assert_refused("p.txt:1: a row of", "tilesmith tune --merge /dev/null -o p.txt");
  assert_runs("cmp p.txt before");
  assert_refused("is UTF-16",
                 "echo '#' | iconv -t UTF-16 >wide.txt && " TUNE "--for p.txt -o wide.txt");
}

TEST(a_full_disk_leaves_a_whole_table) {
  assert_runs("printf '#%%1048560s\\n' >full.txt && cp full.txt before");
  assert_status(1, "(ulimit -f 1024; " TUNE "'" GEMM "' -o full.txt)");
  assert_contains(shell_errors(), "cannot write full.txt");
  assert_runs("cmp full.txt before");
}

// The mocks refuse an empty grid or a malformed launch. The CUDA one takes any code object.
TEST(times_a_launch_beside_the_drivers_own) {
  assert_runs("TILESMITH_HIP_LIBRARY=$(dirname $TILESMITH)/mocks/libhip.so $(dirname "
              "$TILESMITH)/launch-time set");
  assert_contains(shell_output(), "0 tensor maps: ts_gemm ");
  assert_runs("$(dirname $TILESMITH)/launch-time --select set");
  assert_contains(shell_output(), "gfx942, 0 tuning rows: a new shape ");
  put_file("boxed.lua", "gemm { arch = 'sm_90', pipeline = 'producer', tile = { 64, 64, 64 } }\n");
  assert_runs("tilesmith generate boxed.lua -o boxed && for source in boxed/sm_90/*.hip; do "
              "cp set/gfx942/" SMALL ".hsaco ${source%%.hip}.cubin; done");
  assert_runs("ln -s $(dirname $TILESMITH)/mocks/libcuda.so libcuda.so.1 && LD_LIBRARY_PATH=$PWD "
              "$(dirname $TILESMITH)/launch-time boxed");
  assert_contains(shell_output(), "3 tensor maps: ts_gemm ");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(tunes_all_operators_and_the_set_selects_the_winners),
      cmocka_unit_test(builds_just_the_candidates_of_a_config),
      cmocka_unit_test(reports_measured_beside_predicted_times),
      cmocka_unit_test(one_script_builds_checks_and_measures),
      cmocka_unit_test(a_wrong_instance_never_wins_however_fast),
      cmocka_unit_test(the_models_choice_stays_unless_clearly_beaten),
      cmocka_unit_test(resumes_after_an_interruption_and_within_a_budget),
      cmocka_unit_test(measures_a_problem_that_has_a_predicted_row),
      cmocka_unit_test(generating_keeps_the_winners_and_reports_rows_that_it_cannot_use),
      cmocka_unit_test(the_stock_table_has_no_stale_row),
      cmocka_unit_test(a_winner_with_full_tiles_is_not_lent_to_a_ragged_size),
      cmocka_unit_test(refuses_the_simulator_and_bad_input_without_touching_a_file),
      cmocka_unit_test(a_full_disk_leaves_a_whole_table),
      cmocka_unit_test(times_a_launch_beside_the_drivers_own),
  };
  return cmocka_run_group_tests(tests, build_set, leave_scratch);
}
