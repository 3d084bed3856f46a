#include "library.h"

#include <dlfcn.h>

#include "status.h"

enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE };

void *ts_library_open(const char *path) {
  void *library = dlopen(path, OPEN_FLAGS);
  if (!library) ts_fail(TS_NO_DRIVER, "%s", dlerror());
  return library;
}

void *ts_library_if_loaded(const char *soname) {
  return dlopen(soname, OPEN_FLAGS | RTLD_NOLOAD);
}

void ts_library_close(void *library) {
  if (library) dlclose(library);
}

bool ts_library_find(void *library, const char *name, void *function) {
  void *address = dlsym(library, name);
  memcpy(function, (const void *)&address, sizeof address); // ISO C has no cast for this
  return address != NULL;
}
