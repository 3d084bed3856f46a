#include "gen/config/assets.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/files.h"
#include "gen/base/spelling.h"

enum { MAX_ASSET_BYTES = 16 << 20 };

static int by_path(const void *a, const void *b) {
  return strcmp(((const embedded_file *)a)->path, ((const embedded_file *)b)->path);
}

// The first file of a path wins.
static void add(assets *all, const char *path, const char *text, size_t size) {
  for (size_t i = 0; i < all->count; ++i)
    if (!strcmp(all->files[i].path, path)) return;
  buffer copy = {0};
  buffer_append(&copy, text, size);
  all->files = with_room(all->files, &all->capacity, all->count + 1, sizeof *all->files);
  all->files[all->count++] = (embedded_file){new_string("%s", path), copy.data, size};
}

// One may be generated beside the templates that it is made from.
static bool is_set(const FTSENT *found) {
  char *manifest = new_string("%s/manifest.json", found->fts_path);
  char *unfinished = new_string("%s/.unfinished", found->fts_path);
  const bool is = is_regular_file(manifest) || is_regular_file(unfinished);
  free(manifest);
  free(unfinished);
  return is;
}

// Adds the files under `root`/`folder` as `prefix`/...
static bool add_folder(assets *all, const char *root, const char *folder, const char *prefix,
                       failure *why) {
  char *top[] = {new_string("%s/%s", root, folder), NULL};
  FTS *walk = is_folder(top[0]) ? fts_open(top, FTS_LOGICAL, NULL) : NULL;
  bool ok = true;
  for (FTSENT *found; ok && walk && (found = fts_read(walk));) {
    if (found->fts_level && (found->fts_name[0] == '.' || is_set(found))) {
      fts_set(walk, found, FTS_SKIP);
    } else if (found->fts_info == FTS_F) {
      buffer text = {0};
      const char *inner = found->fts_path + strlen(top[0]);
      // A user's operator has its description beside its templates.
      const bool is_module = !strcmp(folder, ".") && !fnmatch("/ops/*.lua", inner, 0);
      char *path = new_string("%s%s", is_module ? "gen" : prefix, inner);
      ok = read_file_at(AT_FDCWD, found->fts_path, MAX_ASSET_BYTES, &text) ||
           fail_with(why, EXIT_BAD_INPUT, "cannot read %s: %s", found->fts_path, strerror(errno));
      if (ok) add(all, path, text.data, text.size);
      free(path);
      buffer_free(&text);
    }
  }
  if (walk) fts_close(walk);
  free(top[0]);
  return ok;
}

static bool has_folder(const char *root, const char *name) {
  char *path = new_string("%s/%s", root, name);
  bool found = is_folder(path);
  free(path);
  return found;
}

static bool add_overlay(assets *all, const char *root, failure *why) {
  if (has_folder(root, "templates") || has_folder(root, "gen"))
    return add_folder(all, root, "templates", "templates", why) &&
           add_folder(all, root, "gen/lua", "gen/lua", why) &&
           add_folder(all, root, "gen/ops", "gen/ops", why);
  if (has_folder(root, "ops") || has_folder(root, "pipelines") || has_folder(root, "targets") ||
      has_folder(root, "device") || has_folder(root, "set"))
    return add_folder(all, root, ".", "templates", why);
  return fail_with(why, EXIT_BAD_INPUT,
                   "%s holds no templates: expected ops/, pipelines/, device/, targets/ or set/ "
                   "in it, or templates/ or gen/lua/",
                   root);
}

// Such a file of the first release would replace nothing, and be ignored.
static bool refuse_moved_templates(const assets *all, const char *root, failure *why) {
  static const char folder[] = "templates/ops/", ending[] = ".hip.in";
  for (size_t i = 0; i < all->count; ++i) {
    const char *path = all->files[i].path, *name = path + strlen(folder);
    if (fnmatch("templates/ops/*.hip.in", path, FNM_PATHNAME)) continue;
    char *moved = new_string("%.*s/kernel%s", (int)(strlen(path) - strlen(ending)), path, ending);
    bool ok = true;
    for (size_t j = 0; ok && j < embedded_file_count; ++j)
      ok = strcmp(embedded_files[j].path, moved) != 0 ||
           fail_with(why, EXIT_BAD_INPUT, "%s has ops/%s, which is now ops/%s", root, name,
                     moved + strlen(folder));
    free(moved);
    if (!ok) return false;
  }
  return true;
}

bool assets_load(assets *all, const char *overlay, failure *why) {
  *all = (assets){0};
  if (overlay && !(add_overlay(all, overlay, why) && refuse_moved_templates(all, overlay, why))) {
    assets_free(all);
    return false;
  }
  for (size_t i = 0; i < embedded_file_count; ++i)
    add(all, embedded_files[i].path, embedded_files[i].text, embedded_files[i].size);
  if (all->files) qsort(all->files, all->count, sizeof *all->files, by_path);
  return true;
}

void assets_free(assets *all) {
  for (size_t i = 0; i < all->count; ++i) {
    free((char *)all->files[i].path);
    free((char *)all->files[i].text);
  }
  free(all->files);
  *all = (assets){0};
}

const embedded_file *assets_find(const assets *all, const char *path) {
  embedded_file key = {.path = path};
  return bsearch(&key, all->files, all->count, sizeof key, by_path);
}

// An operator's top template is found by its folder, and any other by its path in an `include`.
static bool is_reached(const assets *all, const char *name) {
  const bool is_top = !fnmatch("ops/*/kernel.hip.in", name, FNM_PATHNAME);
  char *description = new_string("gen/%.*sop.lua", (int)(basename(name) - name), name);
  bool reached = is_top && assets_find(all, description);
  free(description);
  for (size_t i = 0; !reached && i < all->count; ++i)
    reached = strstr(all->files[i].text, name);
  return reached;
}

void note_unused_templates(const assets *all, const char *overlay) {
  static const char pattern[] = "templates/*.hip.in";
  const size_t skipped = strlen("templates/");
  const char **built_in = (const char **)allocate_zeroed(embedded_file_count, sizeof *built_in);
  size_t count = 0;
  for (size_t i = 0; i < embedded_file_count; ++i)
    if (!fnmatch(pattern, embedded_files[i].path, 0))
      built_in[count++] = embedded_files[i].path + skipped;
  for (size_t i = 0; i < all->count; ++i) {
    if (fnmatch(pattern, all->files[i].path, 0)) continue;
    const char *name = all->files[i].path + skipped;
    const char *nearest = nearest_spelling(name, built_in, count);
    if (strcmp(name, nearest) != 0 && !is_reached(all, name))
      (void)fprintf(stderr,
                    "tilesmith: note: %s has %s, which replaces no template and which no file "
                    "names; did you mean %s?\n",
                    overlay, name, nearest);
  }
  free((void *)built_in);
}
