// The three public functions of any operator, which take a caller's arguments of any release.
#ifndef TS_REQUEST_H
#define TS_REQUEST_H

#include "context.h"

ts_status ts_request_select(ts_context *context, const ts_operator *op, const void *args,
                            ts_selection *selection);
ts_status ts_request_prepare(ts_context *context, const ts_operator *op, const void *args,
                             size_t *workspace_size);
ts_status ts_request_launch(ts_context *context, const ts_operator *op, const void *args,
                            void *stream);
// One kernel of an instance, outside any operator's call.
ts_status ts_launch_step(ts_context *context, const ts_instance *instance, const ts_step *step,
                         void *stream);

#endif
