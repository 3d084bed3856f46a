// A generated set read back from its manifest, as the registry that the runtime takes.
#ifndef GEN_KERNEL_SET_H
#define GEN_KERNEL_SET_H

#include <jansson.h>

#include "gen/base/failure.h"
#include "gen/base/memory.h"
#include "runtime/core/registry.h"

typedef struct kernel_set kernel_set;

// Refuses a set whose library is out of date. It need not have one.
kernel_set *kernel_set_open(const char *folder, failure *why);
// Takes such a set too.
kernel_set *kernel_set_open_to_build(const char *folder, failure *why);
void kernel_set_close(kernel_set *set);

// Instances have no `code` until kernel_set_read_code.
const ts_set *kernel_set_registry(const kernel_set *set);

// NULL if the registry has no such instance.
const ts_instance *instance_named(const ts_set *registry, const char *arch, const char *name);

// Reads one instance's code object into its row; a second call does nothing. Fails when the
// object is missing, or older than its source, a header or the compiler.
bool kernel_set_read_code(kernel_set *set, size_t instance, failure *why);
size_t kernel_set_code_size(const kernel_set *set, size_t instance);
// Needed before this program launches the kernels, which it does with its own runtime.
bool kernel_set_check_arguments(kernel_set *set, failure *why);
// Reads the object as it is, whatever its age.
bool kernel_set_read_object(const kernel_set *set, size_t instance, buffer *code, failure *why);
// Removes built files that are out of date or damaged: Ninja goes by dates, and would keep some.
void kernel_set_remove_outdated(kernel_set *set);

// A new array with the path of the instance's source, then those of the headers that it includes.
json_t *kernel_set_sources(kernel_set *set, size_t instance);
// The instance's entry in the manifest, borrowed.
const json_t *kernel_set_entry(const kernel_set *set, size_t instance);
// The tuning table's rows, as an array of their text; borrowed, and NULL if there are none.
const json_t *kernel_set_tuning(const kernel_set *set);

#endif
