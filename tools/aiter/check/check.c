#include "tools/aiter/check/check.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "gen/base/files.h"
#include "tools/aiter/checkout/survey.h"
#include "tools/harness/numbers.h"

enum { ONE_EXPERTS_KERNEL_IN = 16, RULE_BITS = 32 };

typedef struct counts {
  size_t listed, run, right, strict;
  double largest_error;
} counts;

typedef struct summary {
  counts kinds[ARCH_COUNT][KIND_COUNT], all;
  size_t broken[RULE_BITS];
} summary;

// The others need what this tool does not build: scales that smooth x in the kernel, lists of work
// for persistent attention, or packed microscaled attention operands.
static bool can_try(const aiter_kernel *k) {
  if (!is_regular_file(k->path)) return false;
  if (k->kind == KIND_PREFILL_V4)
    return kernel_fact(k, "q_scale_mode") == 1 && kernel_fact(k, "v_scale_mode") == 1;
  if (k->kind == KIND_PAGED || k->kind == KIND_MLA)
    return !kernel_fact(k, "ps") && !kernel_fact(k, "prefill");
  return kernel_fact(k, "smf") != 1;
}

// Every manifest's first, and the others by their names.
static bool is_sampled(const aiter_kernel *k) {
  return (k->kind != KIND_EXPERTS && k->kind != KIND_EXPERTS_FIRST) || !k->row.index ||
         mix_text(mix_text(0, k->arch), k->name) % ONE_EXPERTS_KERNEL_IN == 0;
}

static bool run_trial(trial *t, failure *why) {
  const kernel_kind kind = t->call.kernel->kind;
  return (kind < KIND_EXPERTS   ? try_gemm(t, why)
          : kind < KIND_PREFILL ? try_experts(t, why)
          : kind < KIND_PAGED   ? try_prefill(t, why)
          : kind == KIND_PAGED  ? try_paged(t, why)
                                : try_mla(t, why)) &&
         trial_verdict(t, why);
}

static void count_trial(counts *into, const trial *t, bool is_right, double error) {
  ++into->run;
  into->right += is_right;
  into->strict += is_right && !t->broken;
  if (is_right) into->largest_error = fmax(into->largest_error, error);
}

static void check_kernel(aiter_kernel *kernel, const char *name, counts *of_kind, summary *sums) {
  trial t = {.call = {.kernel = kernel}, .quirk = quirk_of(kernel), .seed = mix_text(0, name)};
  failure why;
  const bool is_right = run_trial(&t, &why);
  const double error = sqrt(t.error_squares / t.value_squares);
  if (is_right)
    printf("ok %s: error %.2g%%, %.2f times the noise\n", name, 100 * error,
           sqrt(t.score_squares / t.count));
  else
    printf("FAILED %s: %s\n", name, why.message);
  if (t.quirk) printf("  known fault: %s\n", quirk_text(t.quirk));
  if (t.broken) (void)fputs(t.reports.data, stdout);
  count_trial(of_kind, &t, is_right, error);
  count_trial(&sums->all, &t, is_right, error);
  for (int bit = 0; bit < RULE_BITS; ++bit)
    sums->broken[bit] += t.broken >> bit & 1;
  trial_close(&t);
  if (kernel->module) hipModuleUnload(kernel->module);
  kernel->module = NULL;
}

static void print_counts(const char *arch, const char *kind, const counts *of) {
  printf("%-7s %-11s %6zu %5zu %5zu %16zu %12.2g%%\n", arch, kind, of->listed, of->run, of->right,
         of->strict, 100 * of->largest_error);
}

static void print_summary(const summary *sums) {
  printf("\n%-19s listed   run right without a report largest error\n", "");
  for (int arch = 0; arch < ARCH_COUNT; ++arch)
    for (kernel_kind kind = 0; kind < KIND_COUNT; ++kind)
      if (sums->kinds[arch][kind].run)
        print_counts(aiter_archs[arch], kind_name(kind), &sums->kinds[arch][kind]);
  print_counts("all", "", &sums->all);
  for (int bit = 0; bit < RULE_BITS; ++bit)
    if (sums->broken[bit]) printf("%5zu with \"%s\"\n", sums->broken[bit], rule_name(1u << bit));
}

// Manifests name some files twice.
static bool is_repeated(const kernel_list *kernels, const aiter_kernel *kernel) {
  for (const aiter_kernel *earlier = kernels->items; earlier < kernel; ++earlier)
    if (!strcmp(earlier->path, kernel->path)) return true;
  return false;
}

bool check_kernels(const char *checkout, word_list words, failure *why) {
  kernel_list kernels;
  summary sums = {0};
  const bool read = read_kernel_list(checkout, &kernels, why);
  for (size_t i = 0; read && i < kernels.count; ++i) {
    aiter_kernel *kernel = &kernels.items[i];
    const char *name = kernel->path + strlen(checkout) + strlen("/hsa/");
    if (is_repeated(&kernels, kernel)) continue;
    counts *of_kind = &sums.kinds[strcmp(kernel->arch, aiter_archs[0]) != 0][kernel->kind];
    ++of_kind->listed, ++sums.all.listed;
    if (!can_try(kernel) || !(words.count ? has_any_word(name, words) : is_sampled(kernel)))
      continue;
    if (quirk_of(kernel) >= QUIRK_MISLABELLED)
      printf("not run %s: %s\n", name, quirk_text(quirk_of(kernel)));
    else
      check_kernel(kernel, name, of_kind, &sums);
  }
  kernel_list_free(&kernels);
  if (!read) return false;
  if (!sums.all.run)
    return fail_with(why, EXIT_BAD_INPUT, "%s has no such kernel that can be checked", checkout);
  print_summary(&sums);
  return sums.all.right == sums.all.run ||
         fail_with(why, EXIT_CHECK_FAILED, "%zu of %zu kernels failed",
                   sums.all.run - sums.all.right, sums.all.run);
}
