// What this machine has for one architecture: a compiler, and somewhere to run kernels.
#ifndef SWEEP_TOOLCHAIN_H
#define SWEEP_TOOLCHAIN_H

#include "tools/harness/device.h"
#include "tools/sweep/settings.h"

// A set that has been written, and not yet compiled.
typedef struct swept_set {
  const sweep_settings *asked;
  const char *folder;
  kernel_set *files;
} swept_set;

typedef struct toolchain {
  const ts_target *target;
  const char *named_compiler;   // by the user, or NULL
  char *compiler;               // NULL if there is none
  char *device;                 // "simulated" or a GPU's name; NULL if nothing runs here
  char *lack;                   // why one of the two is missing
  uint64_t compiling, checking; // fingerprints of the tools and options of each
} toolchain;

// Fills a zeroed toolchain for each of the set's targets; one more ends the list. `whole` is the
// catalog before sampling and sharding, which gives --compiler the same meaning in every shard.
bool toolchains_open(toolchain *toolchains, const swept_set *set, const ts_set *whole,
                     failure *why);
void toolchain_close(toolchain *at);

// The note in which a job's device names its latest launch.
#define LAST_LAUNCH "last_launch"

// For a job.
device *open_device_for(const swept_set *set, const toolchain *at, failure *why);

#endif
