// What this machine has for one architecture: a compiler, and somewhere to run kernels.
#ifndef SWEEP_STATION_H
#define SWEEP_STATION_H

#include "tools/sweep/settings.h"
#include "tools/verify/rig.h"

// A set that has been written, and not yet compiled.
typedef struct swept_set {
  const sweep_settings *asked;
  const char *folder;
  kernel_set *files;
} swept_set;

typedef struct station {
  const ts_target *target;
  const char *named_compiler;   // by the user, or NULL
  char *compiler;               // NULL if there is none
  char *device;                 // "simulated" or a GPU's name; NULL if nothing runs here
  char *lack;                   // why one of the two is missing
  uint64_t compiling, checking; // fingerprints of the tools and options of each
} station;

// Fills a zeroed station for each of the set's targets; one more ends the list. `whole` is the
// catalog before sampling and sharding, which gives --compiler the same meaning in every shard.
bool stations_open(station *stations, const swept_set *set, const ts_set *whole, failure *why);
void station_close(station *at);

// The note in which a job's rig names its latest launch.
#define LAST_LAUNCH "last_launch"

// For a job.
rig *open_rig_for(const swept_set *set, const station *at, failure *why);

#endif
