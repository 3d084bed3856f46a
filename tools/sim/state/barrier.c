#include "tools/sim/state/barrier.h"

void barrier_signal(wave *w, const instruction *in) {
  (void)in;
  if (w->has_signalled)
    wave_fault(w, NO_LANE, SIM_LAUNCH_FAILURE,
               "barrier signalled twice: without an s_barrier_wait between them, the second would "
               "count as another wave's");
  w->has_signalled = true;
  memcpy(w->signalled, w->finished, sizeof w->signalled);
}

void barrier_wait(wave *w, const instruction *in) {
  (void)in;
  if (!w->has_signalled)
    wave_fault(w, NO_LANE, SIM_LAUNCH_FAILURE,
               "barrier not reached by all waves: this one waits without having signalled");
  w->state = WAVE_AT_BARRIER;
}

void barrier_leave(const wave *w) {
  if (w->has_signalled)
    wave_fault(w, NO_LANE, SIM_LAUNCH_FAILURE,
               "barrier left signalled: a wave that ends without its s_barrier_wait may leave the "
               "barrier unusable");
}

// Any signal pairs with any other, which lets groups of waves run one barrier apart. Hardware
// would also let a wave end in place of signalling; here that is a fault unless waived.
bool barrier_release(workgroup *group) {
  const wave *waiting = NULL, *absent = NULL;
  for (int i = group->wave_count - 1; i >= 0; i--) {
    const wave *w = &group->waves[i];
    if (w->state == WAVE_AT_BARRIER) waiting = w;
    if (!w->has_signalled && !is_waived(w, TS_SIM_BARRIERS)) absent = w;
  }
  if (!waiting) return false;
  if (absent)
    wave_fault(waiting, NO_LANE, SIM_LAUNCH_FAILURE,
               "barrier not reached by all waves: wave %d ends without it, by %s", absent->id,
               label_of(absent, absent->current).text);
  for (int i = 0; i < group->wave_count; i++) {
    wave *w = &group->waves[i];
    memcpy(w->published, w->signalled, sizeof w->published);
    w->has_signalled = false;
    if (w->state == WAVE_AT_BARRIER) w->state = WAVE_RUNNING;
  }
  return true;
}
