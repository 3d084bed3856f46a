#include "tools/sweep/fingerprint.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/files.h"
#include "gen/config/lua_json.h"
#include "tools/harness/numbers.h"

uint64_t with_bytes(uint64_t so_far, const char *data, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, data + at, size - at < sizeof word ? size - at : sizeof word);
    so_far = mix_bits(so_far, word);
  }
  return mix_bits(so_far, size);
}

uint64_t with_json(uint64_t so_far, const json_t *value) {
  char *text = value ? canonical_json(value) : NULL;
  so_far = with_bytes(so_far, text, text ? strlen(text) : 0);
  free(text);
  return so_far;
}

uint64_t with_file(uint64_t so_far, const char *folder, const char *path) {
  char *whole = *path == '/' ? new_string("%s", path) : new_string("%s/%s", folder, path);
  buffer contents = {0};
  if (read_file_at(AT_FDCWD, whole, SIZE_MAX, &contents))
    so_far = with_bytes(so_far, contents.data, contents.size);
  else
    so_far = mix_bits(so_far, UINT64_MAX);
  buffer_free(&contents);
  free(whole);
  return so_far;
}

json_t *fingerprint_json(uint64_t fingerprint) {
  return json_sprintf("%016" PRIx64, fingerprint);
}

uint64_t fingerprint_member(const json_t *object, const char *key) {
  return strtoull(text_member(object, key), NULL, 16);
}
