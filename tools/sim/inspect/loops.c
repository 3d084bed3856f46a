#include "tools/sim/inspect/loops.h"

#include <stdlib.h>
#include <string.h>

#include "tools/sim/inspect/classes.h"

typedef enum visit { UNSEEN, ON_PATH, LEFT } visit;

// An edge is 2 * its source, plus 1 if it is the branch and not the fall-through.
typedef struct node {
  visit state;
  int edges_followed;
  int32_t reached_from;
  int32_t first_incoming, next_incoming[2]; // linked lists of edges; NO_TARGET ends them
  bool closes_loop[2];
  bool is_mfma, is_head;
  bool in_loop;           // the one that mark_loop marked last
  uint32_t mfmas, length; // of the loop that it is the head of
} node;

typedef struct graph {
  const sim_program *program;
  node *nodes;
  int32_t *stack;
} graph;

static int32_t successor(const sim_program *program, int32_t index, bool branch) {
  const instruction *in = &program->instructions[index];
  if (branch) return in->target;
  bool stops = starts_with(in->text, "s_branch") || starts_with(in->text, "s_endpgm") ||
               starts_with(in->text, "s_setpc");
  return stops || index + 1 == program->count ? NO_TARGET : index + 1;
}

// Depth first: an edge to an instruction on the current path closes a loop. Addresses would not
// tell, since compilers also jump backwards to blocks that they moved out of the way.
static void explore(graph *flow, int32_t entry) {
  node *nodes = flow->nodes;
  nodes[entry].state = ON_PATH;
  nodes[entry].reached_from = NO_TARGET;
  for (int32_t from = entry; from != NO_TARGET;) {
    if (nodes[from].edges_followed == 2) {
      nodes[from].state = LEFT;
      from = nodes[from].reached_from;
      continue;
    }
    bool branch = nodes[from].edges_followed++;
    int32_t to = successor(flow->program, from, branch);
    if (to == NO_TARGET) continue;
    nodes[from].next_incoming[branch] = nodes[to].first_incoming;
    nodes[to].first_incoming = 2 * from + branch;
    if (nodes[to].state == ON_PATH) nodes[from].closes_loop[branch] = nodes[to].is_head = true;
    if (nodes[to].state != UNSEEN) continue;
    nodes[to].state = ON_PATH;
    nodes[to].reached_from = from;
    from = to;
  }
}

// Marks whatever reaches one of the head's closing edges without passing the head.
static void mark_loop(graph *flow, int32_t head) {
  node *nodes = flow->nodes;
  for (int32_t i = 0; i < flow->program->count; i++)
    nodes[i].in_loop = i == head;
  nodes[head].mfmas = nodes[head].length = 0;
  int32_t depth = 0;
  flow->stack[depth++] = head;
  while (depth) {
    int32_t to = flow->stack[--depth];
    nodes[head].length++;
    nodes[head].mfmas += nodes[to].is_mfma;
    for (int32_t edge = nodes[to].first_incoming; edge != NO_TARGET;
         edge = nodes[edge / 2].next_incoming[edge % 2]) {
      node *from = &nodes[edge / 2];
      if (from->in_loop || (to == head && !from->closes_loop[edge % 2])) continue;
      from->in_loop = true;
      flow->stack[depth++] = edge / 2;
    }
  }
}

static bool holds_another(graph *flow, int32_t head, const int32_t *heads, uint32_t count) {
  mark_loop(flow, head);
  for (uint32_t i = 0; i < count; i++)
    if (heads[i] != head && flow->nodes[heads[i]].in_loop) return true;
  return false;
}

static bool is_hotter(const node *a, const node *b) {
  return a->mfmas != b->mfmas ? a->mfmas > b->mfmas : a->length > b->length;
}

// `heads` has room for twice the program's instructions. Returns how many loops it ranked.
static uint32_t rank_loops(graph *flow, int32_t *heads) {
  const node *nodes = flow->nodes;
  int32_t count = flow->program->count, *candidates = heads + count;
  bool any_mfma = false;
  for (int32_t i = 0; i < count; i++) {
    if (nodes[i].is_head) mark_loop(flow, i);
    any_mfma |= nodes[i].mfmas > 0;
  }
  uint32_t candidate_count = 0, ranked = 0;
  for (int32_t i = 0; i < count; i++)
    if (nodes[i].is_head && (nodes[i].mfmas || !any_mfma)) candidates[candidate_count++] = i;
  for (uint32_t i = 0; i < candidate_count; i++) {
    if (holds_another(flow, candidates[i], candidates, candidate_count)) continue;
    uint32_t at = ranked++;
    for (; at && is_hotter(&nodes[candidates[i]], &nodes[heads[at - 1]]); at--)
      heads[at] = heads[at - 1];
    heads[at] = candidates[i];
  }
  return ranked;
}

// `found->members` holds the ranked heads, and then the loop.
static void choose_loop(graph *flow, int32_t entry, uint32_t rank, hot_loop *found) {
  int32_t count = flow->program->count;
  for (int32_t i = 0; i < count; i++) {
    flow->nodes[i].first_incoming = NO_TARGET;
    flow->nodes[i].is_mfma =
        class_of_instruction(flow->program->instructions[i].text) == TS_CLASS_MFMA;
  }
  explore(flow, entry);
  found->loop_count = rank_loops(flow, found->members);
  if (rank >= found->loop_count) return;
  int32_t head = found->members[rank];
  mark_loop(flow, head);
  for (int32_t i = 0; i < count; i++)
    if (flow->nodes[(head + i) % count].in_loop)
      found->members[found->length++] = (head + i) % count;
}

bool find_hot_loop(const sim_program *program, int32_t entry, uint32_t rank, hot_loop *found) {
  size_t count = (size_t)program->count;
  graph flow = {program, calloc(count, sizeof(node)), calloc(count, sizeof(int32_t))};
  *found = (hot_loop){.members = calloc(2 * count, sizeof(int32_t))};
  bool allocated = flow.nodes && flow.stack && found->members;
  if (allocated) choose_loop(&flow, entry, rank, found);
  free(flow.nodes);
  free(flow.stack);
  return allocated;
}
