// A problem seen before costs one look into a cache. For a new one the file is locked, and what
// other processes have added is read first, so that no line stands in it twice.
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): flock
#endif
#include "problem_log.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache.h"
#include "log_target.h"
#include "problem_line.h"
#include "status.h"

// The reader of problem files takes 16 MiB.
enum { FULL_AT = (16 << 20) - 4 * TS_LINE_SIZE, PATH_SIZE = 4096 };
static const char FULL[] = "# The log is full: later problems are missing.";
static const uint64_t EMPTY_HASH = 0xcbf29ce484222325U;

// Hashes of lines, by open addressing. 0 is a free slot.
typedef struct line_set {
  uint64_t *slots;
  size_t count, capacity;
} line_set;

struct ts_problem_log {
  ts_problem_log *earlier;
  const ts_operator *const *operators;
  ts_cache **recent;    // for each operator
  pthread_mutex_t lock; // of all below
  line_set lines;
  ino_t inode;
  off_t bytes_read;
  uint64_t unfinished;  // the hash of what was read after the last line's end
  int error;            // the first errno, or what ts_check_log_target found
  int64_t foreign_line; // where it found that
  char path[];
};

static uint64_t hash_on(uint64_t hash, char byte) {
  return (hash ^ (unsigned char)byte) * 0x100000001b3U;
}

static uint64_t hash_line(const char *text) {
  uint64_t hash = EMPTY_HASH;
  while (*text)
    hash = hash_on(hash, *text++);
  return hash;
}

static uint64_t *slot_for(const line_set *set, uint64_t hash) {
  size_t at = (hash >> 20) % set->capacity;
  while (set->slots[at] && set->slots[at] != hash)
    at = (at + 1) % set->capacity;
  return &set->slots[at];
}

static bool has_line(const line_set *set, uint64_t hash) {
  return set->capacity && *slot_for(set, hash);
}

// These return 0 or an errno.
static int add_line(line_set *set, uint64_t hash) {
  if (2 * set->count >= set->capacity) {
    line_set grown = {.count = set->count, .capacity = 2 * set->capacity + 61};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots) return ENOMEM;
    for (size_t i = 0; i < set->capacity; ++i)
      if (set->slots[i]) *slot_for(&grown, set->slots[i]) = set->slots[i];
    free(set->slots);
    *set = grown;
  }
  uint64_t *slot = slot_for(set, hash);
  set->count += !*slot;
  *slot = hash;
  return 0;
}

static int read_new_lines(ts_problem_log *log, int file, const struct stat *state) {
  if (state->st_ino != log->inode || state->st_size < log->bytes_read) {
    free(log->lines.slots);
    log->lines = (line_set){0};
    log->inode = state->st_ino;
    log->bytes_read = 0;
    log->unfinished = EMPTY_HASH;
  }
  const int error =
      log->bytes_read ? 0 : ts_check_log_target(file, 2 * (int64_t)FULL_AT, &log->foreign_line);
  if (error) return error;
  while (log->bytes_read < state->st_size && log->bytes_read < 2 * (off_t)FULL_AT) {
    char block[4096];
    const ssize_t size = pread(file, block, sizeof block, log->bytes_read);
    if (size <= 0) return size ? errno : 0;
    for (ssize_t i = 0; i < size; ++i, ++log->bytes_read) {
      if (block[i] == '\n' && add_line(&log->lines, log->unfinished)) return ENOMEM;
      if (block[i] != '\r')
        log->unfinished = block[i] == '\n' ? EMPTY_HASH : hash_on(log->unfinished, block[i]);
    }
  }
  return 0;
}

// All of the line or none of it, since half a line could be read as another problem.
static int write_line(ts_problem_log *log, int file, const char *text, off_t old_size) {
  char line[TS_LINE_SIZE + 2];
  const int size =
      snprintf(line, sizeof line, "%s%s\n", log->unfinished == EMPTY_HASH ? "" : "\n", text);
  const ssize_t written = write(file, line, (size_t)size);
  if (written == size) return add_line(&log->lines, hash_line(text));
  if (written < 0) return errno;
  return ftruncate(file, old_size) ? errno : ENOSPC;
}

static int append_if_new(ts_problem_log *log, int file, const char *text) {
  struct stat state;
  if (fstat(file, &state)) return errno;
  const int error = S_ISREG(state.st_mode) ? read_new_lines(log, file, &state) : 0;
  if (error || has_line(&log->lines, hash_line(text))) return error;
  if (state.st_size < FULL_AT) return write_line(log, file, text, state.st_size);
  if (!has_line(&log->lines, hash_line(FULL))) write_line(log, file, FULL, state.st_size);
  return EFBIG;
}

// Opened each time: a descriptor that a forked child inherited would share its parent's lock.
static int append(ts_problem_log *log, const char *text) {
  const int file = open(log->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  // Where the file system has no locks, a line may stand twice.
  while (flock(file, LOCK_EX) && errno == EINTR)
    continue;
  int error = append_if_new(log, file, TS_LOG_HEADER);
  if (!error) error = append_if_new(log, file, text);
  flock(file, LOCK_UN);
  return close(file) && !error ? errno : error;
}

// False when out of memory.
static bool spell(const ts_operator *op, const void *problem, const void *args,
                  const ts_target *target, char text[TS_LINE_SIZE]) {
  void *line = malloc(op->schema->line_size);
  if (!line) return false;
  char last_error[TS_MESSAGE_SIZE];
  snprintf(last_error, sizeof last_error, "%s", ts_last_error());
  op->to_line(problem, args, target,
              memcpy(line, op->schema->line_defaults, op->schema->line_size));
  ts_fail(TS_OK, "%s", last_error);
  ts_write_line(op->schema, line, text, TS_LINE_SIZE);
  free(line);
  return true;
}

void ts_log_call(ts_problem_log *log, size_t op, const void *problem, const void *args,
                 const ts_target *target) {
  ts_choice unused = {0};
  if (ts_cache_find(log->recent[op], problem, &unused)) return;
  char text[TS_LINE_SIZE];
  const bool spelled = spell(log->operators[op], problem, args, target, text);

  pthread_mutex_lock(&log->lock);
  const bool settled = spelled && (log->error == EFBIG || has_line(&log->lines, hash_line(text)));
  const int error = settled ? 0 : spelled ? append(log, text) : ENOMEM;
  if (!log->error) log->error = error;
  pthread_mutex_unlock(&log->lock);
  ts_cache_store(log->recent[op], problem, &unused);
}

void ts_log_keep(ts_problem_log *log, ts_problem_log *earlier) {
  log->earlier = earlier;
}

void ts_log_free(ts_problem_log *log) {
  while (log) {
    ts_problem_log *earlier = log->earlier;
    for (ts_cache **cache = log->recent; cache && *cache; ++cache)
      ts_cache_free(*cache);
    free((void *)log->recent);
    pthread_mutex_destroy(&log->lock);
    free(log->lines.slots);
    free(log);
    log = earlier;
  }
}

// The path is made absolute, as the program may change its folder.
static ts_problem_log *new_log(const char *path, const ts_operator *const *operators) {
  char folder[PATH_SIZE] = "";
  if (*path != '/' && !getcwd(folder, sizeof folder)) *folder = 0;
  const size_t size = strlen(folder) + strlen(path) + 2;
  ts_problem_log *log = calloc(1, sizeof *log + size);
  if (!log) return NULL;
  snprintf(log->path, size, "%s%s%s", folder, *folder ? "/" : "", path);
  log->unfinished = EMPTY_HASH;
  pthread_mutex_init(&log->lock, NULL);
  log->operators = operators;
  size_t count = 0;
  while (operators[count])
    ++count;
  bool complete = (log->recent = (ts_cache **)calloc(count + 1, sizeof(ts_cache *)));
  for (size_t i = 0; complete && i < count; ++i)
    complete = (log->recent[i] = ts_cache_create(operators[i]->problem_size));
  if (complete) return log;
  ts_log_free(log);
  return NULL;
}

ts_status ts_log_report(ts_problem_log *log) {
  if (!log) return TS_OK;
  pthread_mutex_lock(&log->lock);
  const int error = log->error;
  const long long line = log->foreign_line;
  pthread_mutex_unlock(&log->lock);
  if (!error) return TS_OK;
  if (error == TS_NOT_PROBLEMS)
    return ts_fail(
        TS_FILE_ERROR,
        "cannot log problems to %s: it is neither a log nor a problem file (see its line "
        "%lld), and was left as it is",
        log->path, line);
  return ts_fail(TS_FILE_ERROR, "cannot log problems to %s: %s", log->path,
                 error == EFBIG         ? "it is full"
                 : error == TS_NOT_UTF8 ? "it is in UTF-16; save it as UTF-8"
                                        : strerror(error));
}

ts_status ts_log_open(const char *path, const ts_operator *const *operators, ts_problem_log **log) {
  if (!(*log = new_log(path, operators))) return ts_fail(TS_OUT_OF_MEMORY, "out of host memory");
  (*log)->error = append(*log, TS_LOG_HEADER);
  const ts_status status = ts_log_report(*log);
  if (status != TS_OK) ts_log_free(*log);
  return status;
}
