#include "tools/sim/checks/lds_history.h"

#include <stdlib.h>

// A cell stands for 16 bytes until an access covers only part of one; then all cells are halved.
enum { COARSEST_SHIFT = 4 };

typedef struct past_access {
  uint32_t ticket;
  int32_t instruction;
} past_access;

typedef struct cell {
  uint32_t write_ticket; // 0: never written
  uint32_t write_instruction : 24, writer : 6, write_queue : 2;
  uint32_t readers, updaters; // the waves that have read it, or changed it atomically, since
} cell;

struct lds_history {
  uint32_t bytes;
  int waves, shift;
  cell *cells;
  past_access *visits; // for each cell and wave: its last read or atomic
};

static size_t cell_count(const lds_history *history) {
  return (history->bytes + (1u << history->shift) - 1) >> history->shift;
}

lds_history *lds_history_create(uint32_t bytes, int waves) {
  lds_history *history = malloc(sizeof *history);
  if (!history) return NULL;
  size_t most = bytes + (1u << COARSEST_SHIFT);
  *history = (lds_history){bytes, waves, COARSEST_SHIFT, malloc(most * sizeof(cell)),
                           malloc(most * (size_t)waves * sizeof(past_access))};
  if (history->cells && history->visits) return history;
  lds_history_destroy(history);
  return NULL;
}

void lds_history_destroy(lds_history *history) {
  if (!history) return;
  free(history->cells);
  free(history->visits);
  free(history);
}

void lds_history_reset(lds_history *history) {
  history->shift = COARSEST_SHIFT;
  memset(history->cells, 0, cell_count(history) * sizeof(cell));
}

static void split_cells(lds_history *history, int shift) {
  int halvings = history->shift - shift;
  size_t waves = (size_t)history->waves;
  history->shift = shift;
  for (size_t to = cell_count(history); to-- > 1;) {
    size_t from = to >> halvings;
    history->cells[to] = history->cells[from];
    FOR_EACH_LANE (visitor, history->cells[to].readers | history->cells[to].updaters)
      history->visits[to * waves + visitor] = history->visits[from * waves + visitor];
  }
}

// The access being checked.
typedef struct attempt {
  wave *w;
  int lane;
  uint32_t address;
  memory_use use;
  queue through;
} attempt;

static _Noreturn void report(const attempt *now, const wave *other, queue through,
                             past_access earlier, const char *did) {
  const char *verb = now->use == MEMORY_READ     ? "reads"
                     : now->use == MEMORY_WRITE  ? "writes"
                     : now->use == MEMORY_ATOMIC ? "updates"
                                                 : "loads directly to";
  const char *wait = family_of(other)->waits[through];
  instruction_label label = label_of(other, earlier.instruction);
  if (other == now->w)
    wave_fault(now->w, now->lane, SIM_LAUNCH_FAILURE,
               "missing wait: the wave %s LDS byte %u, which it %s by %s, before %s(%u)", verb,
               now->address, did, label.text, wait, other->issued[through] - earlier.ticket);
  wave_fault(now->w, now->lane, SIM_LAUNCH_FAILURE,
             "LDS race: the wave %s byte %u, which wave %d %s by %s, without an %s and "
             "then a barrier between them",
             verb, now->address, other->id, did, label.text, wait);
}

INLINE void require_order(const attempt *now, int wave_id, queue through, past_access earlier,
                          const char *did) {
  const wave *other = &now->w->group->waves[wave_id];
  bool ordered = other == now->w
                     ? through == now->through || earlier.ticket <= other->finished[through]
                     : earlier.ticket <= other->published[through];
  if (!ordered && !is_waived(other, other == now->w ? TS_SIM_WAITS : TS_SIM_LDS_RACES))
    report(now, other, through, earlier, did);
}

INLINE void touch_cell(const attempt *now, cell *state, past_access *visits) {
  wave *w = now->w;
  bool overwrites = now->use == MEMORY_WRITE || now->use == MEMORY_DIRECT_WRITE;
  if (state->write_ticket)
    require_order(now, state->writer, state->write_queue,
                  (past_access){state->write_ticket, (int32_t)state->write_instruction}, "wrote");
  else if (!overwrites && !is_waived(w, TS_SIM_LDS_WRITTEN))
    wave_fault(w, now->lane, SIM_LAUNCH_FAILURE,
               "read of unwritten LDS: nothing has written byte %u, or its writer races with this "
               "read",
               now->address);
  if (now->use != MEMORY_READ)
    FOR_EACH_LANE (reader, state->readers)
      require_order(now, reader, QUEUE_LDS, visits[reader], "read");
  if (now->use != MEMORY_ATOMIC)
    FOR_EACH_LANE (updater, state->updaters)
      require_order(now, updater, QUEUE_LDS, visits[updater], "updated");

  past_access mine = {w->issued[now->through], w->current};
  if (overwrites) {
    *state = (cell){mine.ticket, (uint32_t)mine.instruction, (uint32_t)w->id, now->through, 0, 0};
    return;
  }
  // Reads and atomics share the wave's record, so one that is safely past must not be revived.
  uint32_t self = 1u << w->id;
  uint32_t *same = now->use == MEMORY_READ ? &state->readers : &state->updaters;
  uint32_t *different = now->use == MEMORY_READ ? &state->updaters : &state->readers;
  if (*different & self && visits[w->id].ticket <= w->published[QUEUE_LDS]) *different &= ~self;
  *same |= self;
  visits[w->id] = mine;
}

unsigned char *lds_touch(wave *w, int lane, uint32_t address, uint32_t size, memory_use use) {
  lds_history *history = w->group->lds_history;
  const uint32_t bytes = w->group->launch->lds_bytes;
  if ((uint64_t)address + size > bytes)
    wave_fault(w, lane, SIM_ILLEGAL_ADDRESS,
               "LDS access out of bounds: %u bytes at %d, and the workgroup has %u", size,
               (int32_t)address, bytes);
  if (!history) return w->group->lds + address;
  int alignment = __builtin_ctz(address | size);
  if (alignment < history->shift) split_cells(history, alignment);
  attempt now = {w, lane, address, use, use == MEMORY_DIRECT_WRITE ? QUEUE_VECTOR : QUEUE_LDS};
  for (; now.address < address + size; now.address += 1u << history->shift) {
    size_t index = now.address >> history->shift;
    touch_cell(&now, &history->cells[index], &history->visits[index * (size_t)history->waves]);
  }
  return w->group->lds + address;
}
