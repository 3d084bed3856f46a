// A file is the header's length in 8 little-endian bytes, the header in JSON, and the data.
#include "gen/import/safetensors.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  MAX_FILES = 4096,
  MAX_HEADER_MIB = 64,
  MAX_HEADERS_MIB = 256,
  MAX_KINDS = 100000,
  MAX_NAME = 512,
  MAX_RANK = 8
};

static bool is_shape(const json_t *shape) {
  bool ok = json_is_array(shape) && json_array_size(shape) <= MAX_RANK;
  for (size_t i = 0; ok && i < json_array_size(shape); ++i) {
    const json_t *length = json_array_get(shape, i);
    ok = json_is_integer(length) && json_integer_value(length) >= 0;
  }
  return ok;
}

// What like tensors of a layer's experts have in common. `expert` is -1 for any other tensor.
static char *kind_of(const char *name, const char *dtype, const json_t *shape, long *expert) {
  const char *mark = strstr(name, "experts."), *number = mark ? mark + strlen("experts.") : name;
  const size_t digits = mark ? strspn(number, "0123456789") : 0;
  *expert = digits && digits < 10 ? strtol(number, NULL, 10) : -1;
  buffer kind = {0};
  buffer_printf(&kind, "%.*s%s %s", (int)(number - name), name, number + digits, dtype);
  for (size_t i = 0; i < json_array_size(shape); ++i)
    buffer_printf(&kind, " %lld", json_integer_value(json_array_get(shape, i)));
  return kind.data;
}

static bool add_tensor(const char *file, const char *name, const json_t *entry, json_t *tensors,
                       failure *why) {
  const char *dtype = json_string_value(json_object_get(entry, "dtype"));
  json_t *shape = json_object_get(entry, "shape");
  if (strlen(name) > MAX_NAME)
    return MALFORMED(why, "a tensor's name is longer than %d bytes", MAX_NAME);
  if (!dtype || strlen(dtype) > MAX_NAME || !is_shape(shape))
    return MALFORMED(why, "the tensor %.100s lacks a dtype, or a shape of up to %d sizes", name,
                     MAX_RANK);
  long expert;
  char *kind = kind_of(name, dtype, shape, &expert);
  json_t *known = json_object_get(tensors, kind);
  if (!known) {
    known = allocated(json_pack("{sssssOsosi}", "name", name, "dtype", dtype, "shape", shape,
                                "file", json_string_nocheck(file), "count", 0));
    json_object_set_new(tensors, kind, known);
  }
  json_t *count = json_object_get(known, "count");
  json_integer_set(count, json_integer_value(count) + 1);
  if (expert >= json_integer_value(json_object_get(known, "last_expert")))
    json_object_set_new(known, "last_expert", json_integer(expert));
  free(kind);
  return json_object_size(tensors) <= MAX_KINDS ||
         MALFORMED(why, "the weights have more than %d different tensors", MAX_KINDS);
}

bool add_header_tensors(const char *file, const char *header, size_t size, json_t *tensors,
                        failure *why) {
  json_error_t error;
  json_t *entries = json_loadb(header, size, JSON_REJECT_DUPLICATES, &error), *entry;
  bool ok = json_is_object(entries) ||
            MALFORMED(why, "its header is not a JSON object: %s", entries ? "a list" : error.text);
  const char *name;
  json_object_foreach(entries, name, entry) {
    if (ok && strcmp(name, "__metadata__") != 0) ok = add_tensor(file, name, entry, tensors, why);
  }
  json_decref(entries);
  for (char *c = why->message; !ok && *c; ++c)
    if (*c < ' ' || *c > '~') *c = '?';
  return ok;
}

typedef struct weight_files {
  reader *in;
  json_t *tensors;
  uint64_t header_bytes;
} weight_files;

static bool read_header(weight_files *all, int descriptor, const char *name, failure *why) {
  struct stat status;
  unsigned char start[8];
  if (fstat(descriptor, &status) || !S_ISREG(status.st_mode))
    return MALFORMED(why, "it is not a regular file");
  if (pread(descriptor, start, sizeof start, 0) != sizeof start)
    return MALFORMED(why, "it is too short for a safetensors file");
  if (!memcmp(start, "version ", sizeof start)) {
    note(all->in, "weights that are only Git LFS pointers are not checked");
    return true;
  }
  uint64_t size = 0;
  for (size_t i = sizeof start; i--;)
    size = size << 8 | start[i];
  if (size > (uint64_t)status.st_size - sizeof start)
    return MALFORMED(why, "it is no safetensors file, or is cut short within its header");
  if (size > MAX_HEADER_MIB << 20)
    return MALFORMED(why, "its header is larger than %d MiB", MAX_HEADER_MIB);
  all->header_bytes += size;
  if (all->header_bytes > MAX_HEADERS_MIB << 20)
    return MALFORMED(why, "the headers together are larger than %d MiB", MAX_HEADERS_MIB);
  char *header = allocate_zeroed(size + 1, 1);
  const bool ok = pread(descriptor, header, size, sizeof start) == (ssize_t)size
                      ? add_header_tensors(name, header, size, all->tensors, why)
                      : MALFORMED(why, "its header cannot be read");
  free(header);
  return ok;
}

static void read_file(weight_files *all, const char *folder, const char *name) {
  // Mistral ships the same weights again under its own names, and adapters are no part of a model.
  if (!fnmatch("consolidated*", name, 0) || !fnmatch("adapter*", name, 0)) {
    note(all->in, "weights in consolidated* and adapter* files are not checked");
    return;
  }
  char *path = new_string("%s%s", folder, name);
  failure cause;
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe must not block
  if (descriptor < 0 ? !MALFORMED(&cause, "%s", strerror(errno))
                     : !read_header(all, descriptor, name, &cause))
    add_remark(all->in->report, REMARK_MALFORMED, new_string("%s", path), cause.message);
  if (descriptor >= 0) close(descriptor);
  free(path);
}

static int is_weight_file(const struct dirent *entry) {
  return !fnmatch("*.safetensors", entry->d_name, FNM_PERIOD | FNM_CASEFOLD);
}

static int is_other_weight_file(const struct dirent *entry) {
  return !fnmatch("@(pytorch_model*.bin|*.pt|*.pth|*.gguf)", entry->d_name, FNM_EXTMATCH);
}

static void note_other_weights(reader *in, const char *folder) {
  struct dirent **entries = NULL;
  const int count = scandir(folder, &entries, is_other_weight_file, alphasort);
  if (count > 0) note(in, "its weights are not checked: they are not in safetensors files");
  for (int i = 0; i < count; ++i)
    free(entries[i]);
  free((void *)entries);
}

json_t *read_weight_headers(reader *in, const char *folder) {
  weight_files all = {in, allocated(json_object()), 0};
  struct dirent **entries = NULL;
  const int count = scandir(*folder ? folder : ".", &entries, is_weight_file, alphasort);
  if (!count) note_other_weights(in, *folder ? folder : ".");
  if (count > MAX_FILES) {
    failure cause;
    MALFORMED(&cause, "there are more than %d safetensors files beside it", MAX_FILES);
    add_remark(in->report, REMARK_MALFORMED, new_string("%s", in->path), cause.message);
  }
  for (int i = 0; i < count; ++i) {
    if (count <= MAX_FILES && all.header_bytes <= MAX_HEADERS_MIB << 20 &&
        json_object_size(all.tensors) <= MAX_KINDS)
      read_file(&all, folder, entries[i]->d_name);
    free(entries[i]);
  }
  free((void *)entries);
  json_t *list = allocated(json_array()), *tensor;
  const char *kind;
  json_object_foreach(all.tensors, kind, tensor) json_array_append(list, tensor);
  json_decref(all.tensors);
  return list;
}
