// Branches, barriers, waits, and the instructions that only steer timing or caches.
#include <inttypes.h>

#include "tools/sim/checks/waits.h"
#include "tools/sim/isa/opcodes.h"
#include "tools/sim/state/barrier.h"

enum { IF_ALWAYS, IF_SCC0, IF_SCC1, IF_VCCZ, IF_VCCNZ, IF_EXECZ, IF_EXECNZ };

static bool condition_holds(wave *w, uint32_t condition) {
  switch (condition) {
  case IF_SCC0:
  case IF_SCC1:
    return w->scc == (condition == IF_SCC1);
  case IF_VCCZ:
  case IF_VCCNZ:
    waits_check_register(w, FIRST_SGPR + SGPR_VCC);
    if (w->all_lanes >> 32) waits_check_register(w, FIRST_SGPR + SGPR_VCC + 1);
    return !(sgpr_pair(w, SGPR_VCC) & w->all_lanes) == (condition == IF_VCCZ);
  case IF_EXECZ:
  case IF_EXECNZ:
    return !active_lanes(w) == (condition == IF_EXECZ);
  default:
    return true;
  }
}

static void branch(wave *w, const instruction *in) {
  if (condition_holds(w, in->opcode->variant)) w->next = in->target;
}

static void get_pc(wave *w, const instruction *in) {
  write_scalar(w, &in->operands[0], w->group->launch->image + in->address + in->size);
}

static void set_pc(wave *w, const instruction *in) {
  const sim_launch *launch = w->group->launch;
  uint64_t address = read_scalar(w, &in->operands[in->operand_count - 1]);
  w->next = program_index_of(launch->program, address - launch->image);
}

static void swap_pc(wave *w, const instruction *in) {
  set_pc(w, in);
  get_pc(w, in);
}

static void end_wave(wave *w, const instruction *in) {
  (void)in;
  barrier_leave(w);
  w->state = WAVE_ENDED;
}

static void whole_barrier(wave *w, const instruction *in) {
  barrier_signal(w, in);
  barrier_wait(w, in);
}

// The others are named barriers, and the trap handler's.
static bool is_workgroup_barrier(instruction *in) {
  return (int16_t)in->operands[0].bits == -1;
}

static bool frees_registers(instruction *in) {
  return strstr(in->text, "MSG_DEALLOC_VGPRS") != NULL;
}

static void trap(wave *w, const instruction *in) {
  wave_fault(w, NO_LANE, SIM_LAUNCH_FAILURE, "the kernel traps with code %" PRIu64,
             in->operands[0].bits);
}

// Timing is not simulated, and memory has no caches.
static void no_effect(wave *w, const instruction *in) {
  (void)w, (void)in;
}

static void invalidate_cache(wave *w, const instruction *in) {
  (void)in;
  w->group->synchronized = true;
}

// Every barrier may come with one for the workgroup's own scope.
static void invalidate_scope(wave *w, const instruction *in) {
  if (in->value[WITH_SCOPE]) invalidate_cache(w, in);
}

// The same on CDNA, where only `sc1` reaches past the workgroup.
static void invalidate_beyond_own(wave *w, const instruction *in) {
  if (has_modifier(in, WITH_CACHE)) invalidate_cache(w, in);
}

static void set_index(wave *w, const instruction *in) {
  if (in->operand_count)
    w->s[SGPR_M0] = (w->s[SGPR_M0] & ~0xffu) | (read_scalar(w, &in->operands[0]) & 0xff);
  if (!in->opcode->variant) w->indexed_operands = (uint8_t)in->value[WITH_GPR_IDX];
}

static void set_skip(wave *w, const instruction *in) {
  w->skips_vector = read_scalar(w, &in->operands[0]) >> (read_scalar(w, &in->operands[1]) & 31) & 1;
}

static void get_aperture(wave *w, const instruction *in) {
  write_scalar(w, &in->operands[0],
               (in->value[WITH_APERTURES] ? LDS_APERTURE : SCRATCH_APERTURE) >> 16);
}

#define CACHE_POLICY (ACCEPT(RETURN) | ACCEPT(CACHE) | ACCEPT(SCOPE))
#define HINT(name) {name, no_effect, .accepts = ACCEPT_ANY_TEXT}
#define WAIT(name, queues) {name, waits_execute_separate, .variant = (queues)}

static const opcode rows[] = {
    {"s_branch", branch, .variant = IF_ALWAYS},
    {"s_cbranch_scc0", branch, .variant = IF_SCC0},
    {"s_cbranch_scc1", branch, .variant = IF_SCC1},
    {"s_cbranch_vccz", branch, .variant = IF_VCCZ},
    {"s_cbranch_vccnz", branch, .variant = IF_VCCNZ},
    {"s_cbranch_execz", branch, .variant = IF_EXECZ},
    {"s_cbranch_execnz", branch, .variant = IF_EXECNZ},
    {"s_getpc_b64", .execute = get_pc},
    {"s_setpc_b64", .execute = set_pc},
    {"s_swappc_b64", .execute = swap_pc},
    {"s_endpgm", .execute = end_wave},
    {"s_barrier", .execute = whole_barrier},
    {"s_barrier_signal", barrier_signal, .prepare = is_workgroup_barrier},
    {"s_barrier_wait", barrier_wait, .prepare = is_workgroup_barrier},
    {"s_waitcnt", waits_execute_waitcnt,
     .accepts = ACCEPT(VMCNT) | ACCEPT(LGKMCNT) | ACCEPT(EXPCNT)},
    WAIT("s_wait_loadcnt", 1 << QUEUE_VECTOR),
    WAIT("s_wait_dscnt", 1 << QUEUE_LDS),
    WAIT("s_wait_kmcnt", 1 << QUEUE_SCALAR),
    WAIT("s_wait_loadcnt_dscnt", 1 << QUEUE_VECTOR | 1 << QUEUE_LDS),
    WAIT("s_wait_storecnt_dscnt", 1 << QUEUE_LDS),
    WAIT("s_wait_idle", (1 << QUEUE_COUNT) - 1),
    // Stores take effect at once, and nothing that is simulated raises the other counters.
    WAIT("s_waitcnt_vscnt", 0),
    WAIT("s_wait_storecnt", 0),
    WAIT("s_wait_samplecnt", 0),
    WAIT("s_wait_bvhcnt", 0),
    WAIT("s_wait_expcnt", 0),
    HINT("s_waitcnt_depctr"),
    HINT("s_wait_alu"),
    HINT("s_delay_alu"),
    HINT("s_clause"),
    {"v_permlane64_b32", .execute = no_effect}, // in a wave of 32
    HINT("s_set_inst_prefetch_distance"),
    HINT("s_prefetch_inst"),
    HINT("s_prefetch_inst_pc_rel"),
    HINT("s_prefetch_data"),
    HINT("s_buffer_prefetch_data"),
    {"s_sendmsg", no_effect, frees_registers, .accepts = ACCEPT_ANY_TEXT},
    {"s_trap", .execute = trap},
    {"s_nop", .execute = no_effect},
    {"v_nop", .execute = no_effect},
    {"s_sleep", .execute = no_effect},
    {"s_setprio", .execute = no_effect},
    {"s_dcache_wb", .execute = no_effect},
    {"s_dcache_inv", .execute = no_effect},
    {"buffer_wbl2", no_effect, .accepts = CACHE_POLICY},
    {"buffer_inv", invalidate_beyond_own, .accepts = CACHE_POLICY},
    {"buffer_invl2", .execute = invalidate_cache},
    {"buffer_wbinvl1", .execute = invalidate_cache},
    {"buffer_wbinvl1_vol", .execute = invalidate_cache},
    {"buffer_gl0_inv", .execute = no_effect}, // the workgroup's own cache
    {"buffer_gl1_inv", .execute = invalidate_cache},
    {"global_wb", no_effect, .accepts = CACHE_POLICY},
    {"global_inv", invalidate_scope, .accepts = CACHE_POLICY},
    {"global_wbinv", invalidate_scope, .accepts = CACHE_POLICY},
    {"s_set_gpr_idx_on", set_index, .accepts = ACCEPT(GPR_IDX)},
    {"s_set_gpr_idx_off", .execute = set_index},
    {"s_set_gpr_idx_idx", set_index, .variant = 1}, // keeps the mode
    {"s_setvskip", .execute = set_skip},
    {"s_getreg_b32", get_aperture, .accepts = ACCEPT(APERTURES)},
};
OPCODE_TABLE(control_opcodes, rows);
