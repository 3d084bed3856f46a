// Keeps one copy of each string, so that equal strings have equal pointers. Threads may share it.
#ifndef GEN_POOL_H
#define GEN_POOL_H

typedef struct pool pool;

pool *pool_new(void);
// Frees its strings too. Takes NULL.
void pool_free(pool *strings);
const char *pool_keep(pool *strings, const char *text);

#endif
