#include "tools/sim/timing/replay.h"

#include "tools/sim/isa/bits.h"

enum { SIMD_WAVES = 8, CU_WAVES = SIMDS * SIMD_WAVES };
enum { LDS_LATENCY = 64, L1_LATENCY = 120, SCALAR_CACHE_LATENCY = 48 };
enum { BRANCH_CYCLES = 16, BARRIER_CYCLES = 8 };
// A queue takes no more requests while it has this many cycles of work.
enum { LDS_BACKLOG = 64, L1_BACKLOG = 192 };
enum { LDS_BYTES_PER_CYCLE = 128, MOST_VMCNT = 63, MOST_LGKMCNT = 15, COUNTER_SLOTS = 64 };
#define NEVER INT64_MAX

// When each of a wave's latest requests is done. They finish in order.
typedef struct counter {
  uint32_t issued;
  int64_t done[COUNTER_SLOTS];
} counter;

typedef struct timed_wave {
  const step *next, *end;
  int64_t wake, arrived; // the second at a barrier, else -1
  int priority, first_sibling;
  counter memory, lds;
  int64_t scalar_done, ready[NO_REGISTER + 1];
} timed_wave;

// When each of its parts is free.
typedef struct simd {
  int64_t vector, matrix, scalar, lds_issue, memory_issue;
  timed_wave *waves[SIMD_WAVES]; // in the order of their claims
  int wave_count;
} simd;

typedef struct compute_unit {
  const replay_request *request;
  timed_wave waves[CU_WAVES];
  simd simds[SIMDS];
  int64_t now, finished, lds, lds_buses[SIMDS / 2], l1;
} compute_unit;

typedef struct obstacle {
  int64_t until;
  ts_stall cause;
} obstacle;

INLINE void consider(obstacle *worst, int64_t until, ts_stall cause) {
  if (until > worst->until) *worst = (obstacle){until, cause};
}

// When no more than `left` are outstanding.
INLINE int64_t drained(const counter *requests, uint32_t left) {
  return requests->issued > left ? requests->done[(requests->issued - left - 1) % COUNTER_SLOTS]
                                 : 0;
}

INLINE void count(counter *requests, int64_t done) {
  done = GREATER(done, drained(requests, 0));
  requests->done[requests->issued++ % COUNTER_SLOTS] = done;
}

INLINE int64_t *bus_of(compute_unit *cu, const simd *own) {
  return &cu->lds_buses[(own - cu->simds) / 2];
}

static obstacle obstacle_to(compute_unit *cu, const simd *own, const timed_wave *w,
                            const operation *op) {
  obstacle worst = {cu->now, TS_STALL_ISSUE};
  switch ((unit)op->unit) {
  case UNIT_SCALAR:
  case UNIT_SCALAR_MEMORY:
  case UNIT_BRANCH:
    if (op->unit != UNIT_BRANCH) consider(&worst, own->scalar, TS_STALL_ISSUE);
    for (int i = 0; i < MOST_SOURCES; i++)
      consider(&worst, w->ready[op->sources[i]], TS_STALL_VECTOR);
    break;
  case UNIT_WAIT:
    if (op->vmcnt < MOST_VMCNT)
      consider(&worst, drained(&w->memory, op->vmcnt), TS_STALL_MEMORY_LATENCY);
    if (op->lgkmcnt < MOST_LGKMCNT)
      consider(&worst, drained(&w->lds, op->lgkmcnt), TS_STALL_LDS_LATENCY);
    if (!op->lgkmcnt) consider(&worst, w->scalar_done, TS_STALL_MEMORY_LATENCY);
    break;
  case UNIT_MATRIX:
  case UNIT_VECTOR:
    if (op->unit == UNIT_MATRIX || op->is_exclusive) consider(&worst, own->matrix, TS_STALL_MATRIX);
    consider(&worst, own->vector, TS_STALL_VECTOR);
    break;
  case UNIT_LDS:
    consider(&worst, GREATER(cu->lds, *bus_of(cu, own)) - LDS_BACKLOG, TS_STALL_LDS);
    consider(&worst, own->lds_issue, TS_STALL_LDS);
    consider(&worst, drained(&w->lds, MOST_LGKMCNT - 1), TS_STALL_LDS);
    break;
  default:
    if (!is_vector_memory(op)) break;
    consider(&worst, GREATER(cu->l1 - L1_BACKLOG, own->memory_issue), TS_STALL_L1);
    consider(&worst, drained(&w->memory, MOST_VMCNT - 1), TS_STALL_MEMORY_LATENCY);
  }
  return worst;
}

static void add_stall(const compute_unit *cu, const step *before, ts_stall cause, int64_t cycles) {
  if (cu->request->stalls) cu->request->stalls[before->instruction].cycles[cause] += (double)cycles;
}

// A wave that has ended counts as being at the barrier.
static void release_if_complete(compute_unit *cu, const timed_wave *w) {
  timed_wave *const first = &cu->waves[w->first_sibling], *const end = first + cu->request->waves;
  for (const timed_wave *sibling = first; sibling < end; sibling++)
    if (sibling->wake != NEVER) return;
  for (timed_wave *sibling = first; sibling < end; sibling++) {
    if (sibling->arrived < 0) continue;
    sibling->wake = cu->now + BARRIER_CYCLES;
    add_stall(cu, sibling->next - 1, TS_STALL_BARRIER, sibling->wake - sibling->arrived - TURN);
    sibling->arrived = -1;
  }
}

static void sort_by_claim(simd *own) {
  for (int i = 1; i < own->wave_count; i++) {
    timed_wave *moved = own->waves[i];
    int at = i;
    for (; at; at--) {
      const timed_wave *ahead = own->waves[at - 1];
      if (ahead->priority != moved->priority ? ahead->priority > moved->priority : ahead < moved)
        break;
      own->waves[at] = own->waves[at - 1];
    }
    own->waves[at] = moved;
  }
}

static void request_memory(compute_unit *cu, simd *own, timed_wave *w, const operation *op,
                           const step *taken) {
  own->memory_issue = cu->now + TURN;
  cu->l1 = GREATER(cu->l1, cu->now) + taken->cycles;
  const bool hits = !taken->new_sectors && (op->unit == UNIT_LOAD || op->unit == UNIT_DIRECT_LOAD);
  count(&w->memory, cu->l1 + (hits ? L1_LATENCY : cu->request->latency));
  if (op->unit == UNIT_DIRECT_LOAD)
    cu->lds = GREATER(cu->lds, cu->now) + op->pipe * LANES / LDS_BYTES_PER_CYCLE;
}

static void issue(compute_unit *cu, simd *own, timed_wave *w, const operation *op) {
  const step *taken = w->next++;
  const int64_t now = cu->now;
  w->wake = now + op->issue;
  w->ready[op->result] = op->latency ? now + op->latency : 0;
  if (cu->request->stalls) cu->request->stalls[taken->instruction].executions++;
  switch ((unit)op->unit) {
  case UNIT_SCALAR_MEMORY:
    w->scalar_done = GREATER(w->scalar_done, now + (taken->new_sectors ? cu->request->latency / 2
                                                                       : SCALAR_CACHE_LATENCY));
    own->scalar = now + TURN;
    break;
  case UNIT_SCALAR:
    own->scalar = now + TURN;
    break;
  case UNIT_BRANCH:
    if (w->next == w->end || w->next->instruction == taken->instruction + 1) break;
    w->wake += BRANCH_CYCLES;
    add_stall(cu, taken, TS_STALL_ISSUE, BRANCH_CYCLES);
    break;
  case UNIT_PRIORITY:
    w->priority = op->priority;
    break;
  case UNIT_BARRIER:
    w->wake = NEVER;
    w->arrived = now;
    break;
  case UNIT_VECTOR:
    own->vector = now + op->pipe;
    break;
  case UNIT_MATRIX:
    own->matrix = now + op->pipe;
    own->vector = now + (op->is_exclusive ? op->pipe : TURN);
    break;
  case UNIT_LDS:
    own->lds_issue = now + TURN;
    *bus_of(cu, own) = GREATER(*bus_of(cu, own), now) + op->bus;
    cu->lds = GREATER(cu->lds, now) + taken->cycles;
    count(&w->lds, GREATER(cu->lds, *bus_of(cu, own)) + LDS_LATENCY);
    break;
  default:
    if (is_vector_memory(op)) request_memory(cu, own, w, op, taken);
  }
  if (w->next == w->end) {
    cu->finished = GREATER(GREATER(now + TURN, own->matrix), GREATER(cu->finished, cu->l1));
    w->wake = NEVER;
    w->arrived = -1;
  }
  if (w->wake == NEVER) release_if_complete(cu, w);
}

static void take_turn(compute_unit *cu, simd *own) {
  bool reorders = false;
  for (int i = 0; i < own->wave_count; i++) {
    timed_wave *w = own->waves[i];
    if (w->wake > cu->now) continue;
    const operation *op = &cu->request->operations[w->next->instruction];
    const obstacle found = obstacle_to(cu, own, w, op);
    if (found.until > cu->now) {
      w->wake = (found.until + TURN - 1) / TURN * TURN;
      add_stall(cu, w->next, found.cause, w->wake - cu->now);
    } else {
      issue(cu, own, w, op);
      reorders |= op->unit == UNIT_PRIORITY;
    }
  }
  if (reorders) sort_by_claim(own);
}

double replay(const replay_request *request) {
  compute_unit cu;
  memset(cu.simds, 0, sizeof cu - offsetof(compute_unit, simds));
  cu.request = request;
  const int waves = request->waves * request->workgroups;
  for (int i = 0; i < waves; i++) {
    const trace *path = &request->traces[i % request->waves];
    cu.waves[i] = (timed_wave){.next = path->steps,
                               .end = path->steps + path->count,
                               .arrived = -1,
                               .first_sibling = i - i % request->waves};
    simd *own = &cu.simds[i % SIMDS];
    own->waves[own->wave_count++] = &cu.waves[i];
  }
  while (cu.now != NEVER) {
    for (simd *own = cu.simds; own < cu.simds + SIMDS; own++)
      take_turn(&cu, own);
    int64_t next = NEVER;
    for (int i = 0; i < waves; i++)
      next = LESSER(next, cu.waves[i].wake);
    cu.now = next;
  }
  return (double)cu.finished;
}
