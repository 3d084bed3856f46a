// A generated set read back from its manifest, as the registry that the runtime takes.
#ifndef GEN_KERNEL_SET_H
#define GEN_KERNEL_SET_H

#include <jansson.h>

#include "gen/failure.h"
#include "runtime/registry.h"

typedef struct kernel_set kernel_set;

kernel_set *kernel_set_open(const char *folder, failure *why);
void kernel_set_close(kernel_set *set);

// Instances have no `code` until kernel_set_read_code.
const ts_set *kernel_set_registry(const kernel_set *set);

// NULL if the registry has no such instance.
const ts_instance *instance_named(const ts_set *registry, const char *arch, const char *name);

// Reads one instance's code object into its row; a second call does nothing. Fails when the
// object is missing or older than its source.
bool kernel_set_read_code(kernel_set *set, size_t instance, failure *why);
size_t kernel_set_code_size(const kernel_set *set, size_t instance);

// The instance's entry in the manifest, borrowed.
const json_t *kernel_set_entry(const kernel_set *set, size_t instance);
// The tuning table's rows, as an array of their text; borrowed, and NULL if there are none.
const json_t *kernel_set_tuning(const kernel_set *set);

#endif
