#include "tools/inspect/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "tools/inspect/stall_report.h"

enum { ORDER_COLUMNS = 80 };

#define CLASS_NAME(enumerator, name, letter) name,
#define CLASS_LETTER(enumerator, name, letter) letter,
static const char *const class_names[] = {TS_INSTRUCTION_CLASSES(CLASS_NAME)};
static const char class_letters[] = {TS_INSTRUCTION_CLASSES(CLASS_LETTER)};

static bool is_amd(const ts_inspection *found) {
  return !strncmp(found->arch, "gfx", 3);
}

static double useful_share(const ts_memory_costs *costs) {
  return (double)costs->global_bytes_useful / (double)costs->global_bytes_moved;
}

void print_inspection_heading(const char *arch, bool simulated) {
  printf("%s%s\n", arch, simulated ? " (conflicts and useful bytes are simulated)" : "");
  puts("vgpr agpr sgpr scratch    lds waves  mfma other/mfma accvgpr drains conflicts useful  "
       "instance");
}

void print_inspection_row(const instance_report *report) {
  const ts_inspection *found = &report->found;
  const ts_loop *loop = &found->loop;
  printf("%4u ", found->vgprs);
  if (is_amd(found))
    printf("%4u %4u ", found->agprs, found->sgprs);
  else
    printf("%4s %4s ", "-", "-");
  printf("%7u %6u %5u ", found->scratch_bytes, found->lds_bytes, found->waves_per_simd);
  if (loop->counts[TS_CLASS_MFMA])
    printf("%5u %10.2f %7u %6s ", loop->counts[TS_CLASS_MFMA], loop->others_per_mfma,
           loop->counts[TS_CLASS_ACCVGPR], loop->drains_prefetch ? "yes" : "no");
  else
    printf("%5s %10s %7s %6s ", "-", "-", "-", "-");
  if (loop->ran)
    printf("%9" PRIu64 " ", loop->costs.lds_conflict_cycles);
  else
    printf("%9s ", "-");
  if (found->costs.global_bytes_moved)
    printf("%5.1f%%", 100 * useful_share(&found->costs));
  else
    printf("%6s", "-");
  printf("  %s\n", report->instance->name);
}

static void print_costs(const char *where, const ts_memory_costs *costs) {
  printf("  %-10s %" PRIu64 " of %" PRIu64 " LDS cycles are bank conflicts", where,
         costs->lds_conflict_cycles, costs->lds_cycles);
  if (costs->global_bytes_moved)
    printf("; %.1f%% of global bytes are useful", 100 * useful_share(costs));
  putchar('\n');
}

static void print_loop(const ts_loop *loop) {
  printf("  hot loop   %u instructions", loop->length);
  if (loop->counts[TS_CLASS_MFMA]) printf(", %.2f others per MFMA", loop->others_per_mfma);
  puts(loop->drains_prefetch ? "; a wait drains the prefetch" : "");
  for (int kind = 0; kind < TS_CLASS_COUNT; ++kind)
    if (loop->counts[kind])
      printf("    %c %-13s %4u\n", class_letters[kind], class_names[kind], loop->counts[kind]);
  for (uint32_t at = 0; at < loop->length; at += ORDER_COLUMNS)
    printf("  %-10s %.*s\n", at ? "" : "order", ORDER_COLUMNS, loop->order + at);
}

// `predicted` is NULL, or has the cycles of each instruction.
static void print_listing(const ts_loop *loop, const loop_cycles *predicted) {
  if (predicted) puts("  listing    with the predicted cycles of stall, and then of issue");
  for (const ts_loop_instruction *in = loop->instructions; in < loop->instructions + loop->length;
       ++in) {
    const loop_cycles *cycles = predicted ? &predicted[in - loop->instructions] : NULL;
    printf("    %#06x", in->address);
    if (cycles) printf(" %7.1f %5.1f", stalled_cycles(cycles), cycles->issue);
    printf("  %c  %s", class_letters[in->kind], in->text);
    if (cycles) print_stall_causes(cycles);
    if (in->costs.lds_conflict_cycles)
      printf("  <- %" PRIu64 " of %" PRIu64 " cycles are conflicts", in->costs.lds_conflict_cycles,
             in->costs.lds_cycles);
    putchar('\n');
  }
}

void print_inspection_details(const instance_report *report, bool listing) {
  const ts_inspection *found = &report->found;
  printf("%s on %s\n", report->instance->name, found->arch);
  if (is_amd(found))
    printf("  registers  %u VGPR, %u AGPR, %u SGPR\n", found->vgprs, found->agprs, found->sgprs);
  else
    printf("  registers  %u\n", found->vgprs);
  printf("  scratch    %u bytes a lane\n", found->scratch_bytes);
  printf("  LDS        %u bytes\n", found->lds_bytes);
  printf("  occupancy  %u waves per SIMD, limited by %s\n", found->waves_per_simd,
         found->limited_by);
  if (found->loop.length)
    print_loop(&found->loop);
  else if (is_amd(found))
    printf("  hot loop   none of that rank; the kernel has %u\n", found->loop_count);
  if (found->profiled) {
    printf("  simulated  %s\n", report->problem);
    if (found->loop.ran) print_costs("in loop", &found->loop.costs);
    print_costs("overall", &found->costs);
  }
  print_stall_summary(&report->predicted);
  if (listing && found->loop.length) print_listing(&found->loop, report->predicted.instructions);
}

static json_t *costs_json(const ts_memory_costs *costs) {
  return json_pack("{sIsIsIsIso}", "lds_cycles", (json_int_t)costs->lds_cycles,
                   "lds_conflict_cycles", (json_int_t)costs->lds_conflict_cycles,
                   "global_bytes_useful", (json_int_t)costs->global_bytes_useful,
                   "global_bytes_moved", (json_int_t)costs->global_bytes_moved, "useful_share",
                   costs->global_bytes_moved ? json_real(useful_share(costs)) : json_null());
}

static json_t *loop_json(const ts_loop *loop, bool listing) {
  if (!loop->length) return json_null();
  json_t *counts = json_object();
  for (int kind = 0; kind < TS_CLASS_COUNT; ++kind)
    json_object_set_new(counts, class_names[kind], json_integer(loop->counts[kind]));
  json_t *result =
      json_pack("{sisosssosb}", "instructions", (int)loop->length, "counts", counts, "order",
                loop->order, "others_per_mfma",
                loop->counts[TS_CLASS_MFMA] ? json_real(loop->others_per_mfma) : json_null(),
                "drains_prefetch", loop->drains_prefetch);
  if (!listing) return result;
  json_t *texts = json_array();
  for (uint32_t i = 0; i < loop->length; ++i)
    json_array_append_new(texts, json_string(loop->instructions[i].text));
  json_object_set_new(result, "listing", texts);
  return result;
}

json_t *inspection_json(const instance_report *report, bool listing) {
  const ts_inspection *found = &report->found;
  json_t *simulated =
      !found->profiled ? json_null()
                       : json_pack("{sssoso}", "problem", report->problem, "loop",
                                   found->loop.ran ? costs_json(&found->loop.costs) : json_null(),
                                   "overall", costs_json(&found->costs));
  return json_pack("{sssssisisisisisisssisososo}", "instance", report->instance->name, "arch",
                   found->arch, "vgpr", (int)found->vgprs, "agpr", (int)found->agprs, "sgpr",
                   (int)found->sgprs, "scratch_bytes", (int)found->scratch_bytes, "lds_bytes",
                   (int)found->lds_bytes, "waves_per_simd", (int)found->waves_per_simd,
                   "limited_by", found->limited_by, "loop_count", (int)found->loop_count, "loop",
                   loop_json(&found->loop, listing), "simulated", simulated, "predicted",
                   stalls_json(&report->predicted, found->loop.length, listing));
}
