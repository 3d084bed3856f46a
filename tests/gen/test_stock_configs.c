// What configs/full.lua promises: no problem is refused on a target that has its type.
#include "tests/support/scratch.h"

TEST(serves_every_type_of_every_operator) {
  put_file("problems.sh",
           "for type in {bf16,f16}{,' weights='{int4,mxfp4}} \\\n"
           "  {i8,e4m3,e5m2,e4m3fnuz,e5m2fnuz}' scale='{tensor,row,block}; do\n"
           "  [[ $type == *weights* ]] || echo gemm m=3 n=5 k=7 dtype=$type\n"
           "  printf '%s\\n' \"flatmm m=3 n=5 k=7 dtype=$type gated=\"{none,gelu} \\\n"
           "    \"moe tokens=3 hidden=5 inter=7 experts=2 topk=1 dtype=$type gated=\"{0,1}\n"
           "done\n"
           "printf '%s\\n' 'gemm m=3 n=5 k=7 dtype='{f32,i8,fp8} \\\n"
           "  'attention q_len=3 kv_len=5 dim=7 dtype='{bf16,f16}' kv='{dtype,fp8}\n");
  assert_prints("108\n", "bash problems.sh | tee p.txt | wc -l");
  assert_runs("tilesmith generate full --for p.txt -o set");
  assert_contains(shell_errors(), "left out: gfx1100 has no f32 matrix instruction");
  assert_runs("tilesmith select set --for p.txt | tail -n 1");
  assert_contains(shell_output(), " 0 not served");
}

TEST(has_tuned_experts_for_int4_under_either_type) {
  assert_runs("printf '%%s\\n' 'moe tokens=8 hidden=2048 inter=768 experts=128 topk=8 weights=int4 "
              "dtype='{bf16,f16} >p.txt && tilesmith generate moe --for p.txt -o set && "
              "tilesmith select set --for p.txt --require-tuned");
}

// Cut at the least height of 72, the second tile would be mostly zeros, which are slow to fill in.
TEST(does_not_leave_a_tile_nearly_empty_on_hopper) {
  assert_runs("tilesmith generate gemm --arch sm_90 --only 'gemm_bf16*swap*' -o set && "
              "tilesmith select set 'gemm m=86 n=2560 k=9728' --json | cut -d, -f4,7");
  assert_contains(shell_output(), "gemm_bf16");
  assert_null(strstr(shell_output(), "h72by8_g16\", \"split_k\": 1\n"));
}

int main(void) {
  const struct CMUnitTest tests[] = {in_scratch(serves_every_type_of_every_operator),
                                     in_scratch(has_tuned_experts_for_int4_under_either_type),
                                     in_scratch(does_not_leave_a_tile_nearly_empty_on_hopper)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
