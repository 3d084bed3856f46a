// Allocation for the generator, which has nothing useful to do without memory: these never fail,
// they end the program with a message.
#ifndef GEN_MEMORY_H
#define GEN_MEMORY_H

#include <stddef.h>

_Noreturn void exit_out_of_memory(void);

// Passes on the result of any other allocating call.
void *allocated(void *pointer) __attribute__((returns_nonnull));
void *allocate_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));

// Returns `items`, moved if need be so that it has room for `wanted` of them.
void *with_room(void *items, size_t *capacity, size_t wanted, size_t size)
    __attribute__((returns_nonnull));

char *new_string(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

// Bytes that grow at the end. Starts zeroed; once appended to, `data` ends with a zero byte.
typedef struct buffer {
  char *data;
  size_t size, capacity;
} buffer;

void buffer_append(buffer *to, const char *data, size_t size);
void buffer_printf(buffer *to, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Appends a space and the word, quoted where a shell would otherwise change it.
void buffer_shell_word(buffer *to, const char *word);
void buffer_free(buffer *bytes);

#endif
