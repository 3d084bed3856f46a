// Failing with a message, and reading the public structs that begin with their size.
#ifndef TS_STATUS_H
#define TS_STATUS_H

#include "tilesmith.h"

enum { TS_MESSAGE_SIZE = 1024 };

// Sets this thread's ts_last_error() and returns `status`. An argument may be the old message.
ts_status ts_fail(ts_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define TS_INVALID(...) ts_fail(TS_INVALID_ARGUMENT, __VA_ARGS__)

// No GPU addresses more, and it leaves the cost model room to multiply without overflow.
#define TS_MAX_BYTES ((int64_t)1 << 48)
// Fails for a size below 0 or above that.
ts_status ts_check_size(const char *name, int64_t size);
// Fails unless the pointer, which the message calls `name` and `member`, is aligned to its
// elements.
ts_status ts_check_aligned(const char *name, const char *member, const void *data, int64_t bytes);

#define TS_TRY(call)                                                                               \
  do {                                                                                             \
    ts_status tried = (call);                                                                      \
    if (tried != TS_OK) return tried;                                                              \
  } while (0)

// Bytes of a struct up to and including `member`: its size in the release that ended there.
#define TS_SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

// Checks the size that a caller's struct states against that of the first release.
ts_status ts_check_struct_size(const char *name, const void *theirs, size_t first_size);

// Copies a caller's struct of any release into ours. Members that theirs lacks become zero, and
// members that ours lacks must be zero, so that no request is silently ignored.
ts_status ts_read_struct(const char *name, const void *theirs, size_t first_size, void *ours,
                         size_t our_size);

#endif
