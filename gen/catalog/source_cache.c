#include "gen/catalog/source_cache.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/memory.h"

// The temporary folder may be memory, or the disk that the set needs.
enum { MAX_BYTES = 1 << 30 };

struct source_cache {
  int descriptor;
  atomic_size_t size;
};

source_cache *source_cache_new(void) {
  const char *folder = getenv("TMPDIR");
  int descriptor = open(folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor < 0) return NULL;
  source_cache *store = allocate_zeroed(1, sizeof *store);
  store->descriptor = descriptor;
  return store;
}

void source_cache_free(source_cache *store) {
  if (store) close(store->descriptor);
  free(store);
}

cache_entry source_cache_put(source_cache *store, const char *text) {
  size_t size = text ? strlen(text) : 0, offset = atomic_fetch_add(&store->size, size);
  if (!size || offset + size > MAX_BYTES ||
      pwrite(store->descriptor, text, size, (off_t)offset) != (ssize_t)size)
    return (cache_entry){0};
  return (cache_entry){offset, size};
}

char *source_cache_get(const source_cache *store, cache_entry place) {
  if (!place.size) return NULL;
  char *text = allocate_zeroed(place.size + 1, 1);
  if (pread(store->descriptor, text, place.size, (off_t)place.offset) == (ssize_t)place.size)
    return text;
  free(text);
  return NULL;
}
