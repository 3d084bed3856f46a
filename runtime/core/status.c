#include "status.h"

#include <stdarg.h>
#include <stdio.h>

// A larger size is a struct that nobody initialised, and reading that far could fault.
enum { LARGEST_STRUCT = 4096 };

static _Thread_local char last_error[TS_MESSAGE_SIZE];

const char *ts_version(void) {
  return TS_VERSION;
}

const char *ts_last_error(void) {
  return last_error;
}

const char *ts_status_name(ts_status status) {
  static const char *const names[] = {
      [TS_OK] = "ok",
      [TS_INVALID_ARGUMENT] = "invalid argument",
      [TS_WORKSPACE_TOO_SMALL] = "workspace too small",
      [TS_NOT_SERVED] = "not served",
      [TS_NO_DRIVER] = "no driver",
      [TS_NO_DEVICE] = "no device",
      [TS_WRONG_ARCHITECTURE] = "wrong architecture",
      [TS_DRIVER_ERROR] = "driver error",
      [TS_OUT_OF_MEMORY] = "out of memory",
      [TS_FILE_ERROR] = "file error",
  };
  return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}

ts_status ts_fail(ts_status status, const char *format, ...) {
  char message[TS_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  memcpy(last_error, message, strlen(message) + 1);
  return status;
}

ts_status ts_check_struct_size(const char *name, const void *theirs, size_t first_size) {
  if (!theirs) return ts_fail(TS_INVALID_ARGUMENT, "the %s pointer is null", name);
  size_t size = *(const size_t *)theirs;
  if (size < first_size || size > LARGEST_STRUCT)
    return ts_fail(TS_INVALID_ARGUMENT, "%s.size is %zu: set it to sizeof(%s)", name, size, name);
  return TS_OK;
}

ts_status ts_read_struct(const char *name, const void *theirs, size_t first_size, void *ours,
                         size_t our_size) {
  TS_TRY(ts_check_struct_size(name, theirs, first_size));
  size_t size = *(const size_t *)theirs;
  for (size_t at = our_size; at < size; ++at)
    if (((const unsigned char *)theirs)[at])
      return ts_fail(TS_INVALID_ARGUMENT,
                     "%s sets a member at byte %zu, which is newer than this runtime (%s)", name,
                     at, TS_VERSION);
  if (size < our_size) memset(ours, 0, our_size);
  memcpy(ours, theirs, size < our_size ? size : our_size);
  *(size_t *)ours = our_size;
  return TS_OK;
}

ts_status ts_check_size(const char *name, int64_t size) {
  if (size < 0) return TS_INVALID("%s is negative (%lld)", name, (long long)size);
  if (size > TS_MAX_BYTES) return TS_INVALID("%s (%lld) overflows 2^48", name, (long long)size);
  return TS_OK;
}

ts_status ts_check_aligned(const char *name, const char *member, const void *data, int64_t bytes) {
  if ((uintptr_t)data % (uintptr_t)bytes == 0) return TS_OK;
  return TS_INVALID("%s%s (%p) is not aligned to its %d-byte elements", name, member, data,
                    (int)bytes);
}
