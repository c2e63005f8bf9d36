/* Tutti's C API, for C99 and later. Each function does what its namesake in tutti.hpp and call.hpp does,
 * where the contracts are. A function that fails returns the cause, leaves its message for tutti_last_error,
 * and sets a handle that it would have made to null. Freeing a null handle does nothing. */
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum tutti_status {
  TUTTI_SUCCESS,
  TUTTI_ERROR_ARGUMENT,    /* An argument or a setting is wrong. */
  TUTTI_ERROR_SCHEDULE,    /* A schedule has a fault, or does not apply to this call. */
  TUTTI_ERROR_UNAVAILABLE, /* A transport, an engine or a launcher that was asked for is not there. */
  TUTTI_ERROR_RESOURCE,    /* Memory, locked memory or descriptors ran out. */
  TUTTI_ERROR_PEER,        /* Another rank died, left or failed. */
  TUTTI_ERROR_MISMATCH,    /* Ranks disagree on a call or a setting. */
  TUTTI_ERROR_TIMEOUT,     /* A call made no progress by the deadline. */
  TUTTI_ERROR_TRANSPORT    /* The network or the device reported a fault. */
} tutti_status;

/* These three are plain integers, so that a value that is none of the constants can be refused. */
typedef int tutti_kind;
typedef int tutti_type;
typedef int tutti_op;

/* clang-format off */
enum { TUTTI_BARRIER, TUTTI_FANIN, TUTTI_FANOUT, TUTTI_BCAST, TUTTI_REDUCE, TUTTI_ALLREDUCE, TUTTI_SCAN,
       TUTTI_EXSCAN, TUTTI_GATHER, TUTTI_ALLGATHER, TUTTI_SCATTER, TUTTI_REDUCE_SCATTER, TUTTI_ALLTOALL };
enum { TUTTI_I8, TUTTI_U8, TUTTI_I16, TUTTI_U16, TUTTI_I32, TUTTI_U32, TUTTI_I64, TUTTI_U64,
       TUTTI_F16, TUTTI_BF16, TUTTI_F32, TUTTI_F64 };
/* The elements of TUTTI_MINLOC and TUTTI_MAXLOC are struct { TYPE value; int32_t index; }. */
enum { TUTTI_SUM, TUTTI_PROD, TUTTI_MIN, TUTTI_MAX, TUTTI_LAND, TUTTI_LOR, TUTTI_LXOR,
       TUTTI_BAND, TUTTI_BOR, TUTTI_BXOR, TUTTI_MINLOC, TUTTI_MAXLOC, TUTTI_AVG };
/* clang-format on */

typedef struct tutti_context tutti_context;
typedef struct tutti_communicator tutti_communicator;
typedef struct tutti_schedule tutti_schedule;
typedef struct tutti_request tutti_request; /* A non-blocking or a persistent call. */
typedef struct tutti_registration tutti_registration;

/* The message of this thread's latest failure, valid until its next; "" if there was none. */
const char* tutti_last_error(void);
const char* tutti_version(void);

/* Contexts and communicators. A null context is the process's default one. */

/* `settings` is null, or strings "NAME=VALUE" and then null. `on_idle` may be null. */
tutti_status tutti_context_create(const char* const* settings, void (*on_idle)(void* data), void* data,
                                  tutti_context** context);
void tutti_context_free(tutti_context* context);

/* Puts rank r's `bytes` at `all + r * bytes` on every rank. Returns 0 if that worked. */
typedef int (*tutti_exchange)(const void* mine, void* all, size_t bytes, void* data);

tutti_status tutti_from_launcher(const tutti_context* context, tutti_communicator** communicator);
tutti_status tutti_from_exchange(const tutti_context* context, int rank, int size, tutti_exchange allgather,
                                 void* data, tutti_communicator** communicator);
/* With a negative color, `part` is set to null. */
tutti_status tutti_split(tutti_communicator* communicator, int color, int key, tutti_communicator** part);
tutti_status tutti_duplicate(tutti_communicator* communicator, tutti_communicator** copy);
tutti_status tutti_abort(tutti_communicator* communicator, const char* reason);
void tutti_communicator_free(tutti_communicator* communicator);
/* -1 for null. */
int tutti_rank(const tutti_communicator* communicator);
int tutti_size(const tutti_communicator* communicator);

/* Blocking calls with the built-in operators. `count` is the elements in one row. */

tutti_status tutti_barrier(tutti_communicator* communicator);
tutti_status tutti_fanin(tutti_communicator* communicator, int root);
tutti_status tutti_fanout(tutti_communicator* communicator, int root);
tutti_status tutti_bcast(tutti_communicator* communicator, void* data, size_t count, tutti_type type,
                         int root);
tutti_status tutti_reduce(tutti_communicator* communicator, const void* input, void* output, size_t count,
                          tutti_type type, tutti_op op, int root);
tutti_status tutti_allreduce(tutti_communicator* communicator, const void* input, void* output, size_t count,
                             tutti_type type, tutti_op op);
tutti_status tutti_scan(tutti_communicator* communicator, const void* input, void* output, size_t count,
                        tutti_type type, tutti_op op);
tutti_status tutti_exscan(tutti_communicator* communicator, const void* input, void* output, size_t count,
                          tutti_type type, tutti_op op);
tutti_status tutti_gather(tutti_communicator* communicator, const void* input, void* output, size_t count,
                          tutti_type type, int root);
tutti_status tutti_allgather(tutti_communicator* communicator, const void* input, void* output, size_t count,
                             tutti_type type);
tutti_status tutti_scatter(tutti_communicator* communicator, const void* input, void* output, size_t count,
                           tutti_type type, int root);
tutti_status tutti_reduce_scatter(tutti_communicator* communicator, const void* input, void* output,
                                  size_t count, tutti_type type, tutti_op op);
tutti_status tutti_alltoall(tutti_communicator* communicator, const void* input, void* output, size_t count,
                            tutti_type type);

/* Any call, in any manner. */

/* Sets out[i] to left[i] combined with right[i]. `out` may be either of them, and none need be aligned. */
typedef void (*tutti_kernel)(void* out, const void* left, const void* right, size_t count, void* context);

typedef struct tutti_user_operator {
  tutti_kernel kernel; /* Null for the built-in operator. */
  void* context;
  bool commutative;
  bool exact; /* It never rounds. */
} tutti_user_operator;

/* In elements, one of each for every rank. Both may be null where the buffer is the root's alone. */
typedef struct tutti_rows {
  const size_t* counts;
  const ptrdiff_t* offsets; /* Null: back to back. */
} tutti_rows;

/* Fields that a call does not need are left zero. */
typedef struct tutti_call {
  tutti_kind kind;
  tutti_type type;
  tutti_op op;
  int root;
  const void* input;
  void* output;
  size_t count;
  size_t element_bytes; /* For elements that are not of `type`. */
  tutti_user_operator user;
  const tutti_rows* input_rows;  /* For scatterv, alltoallv and reduce_scatter with counts. */
  const tutti_rows* output_rows; /* For gatherv, allgatherv and alltoallv. */
} tutti_call;

tutti_status tutti_run(tutti_communicator* communicator, const tutti_call* call);
tutti_status tutti_prepare(tutti_communicator* communicator, const tutti_call* call);
tutti_status tutti_start(tutti_communicator* communicator, const tutti_call* call, tutti_request** request);
/* The request is not started; tutti_restart does that, any number of times. */
tutti_status tutti_persistent(tutti_communicator* communicator, const tutti_call* call,
                              tutti_request** request);
tutti_status tutti_restart(tutti_request* request);
tutti_status tutti_test(tutti_request* request, bool* done);
tutti_status tutti_wait(tutti_request* request);
/* Every request must be freed. This waits for one that is pending. */
void tutti_request_free(tutti_request* request);

/* What ran, and why. The strings last as long as the process, and are empty before the first call. */

typedef struct tutti_report {
  const char* schedule;
  const char* parameters;
  const char* reason;
  const char* proof;
  const char* transports;
  const char* engine;
} tutti_report;

tutti_status tutti_last_call(const tutti_communicator* communicator, tutti_report* report);

/* Schedules. One may be freed while it is in use. */

tutti_status tutti_schedule_load(const char* name, tutti_schedule** schedule);
/* `file` may be null. */
tutti_status tutti_schedule_parse(const char* text, const char* file, tutti_schedule** schedule);
/* `code` is declared in a header that `tutti compile` wrote. */
struct tutti_compiled;
tutti_status tutti_schedule_compiled(const struct tutti_compiled* code, tutti_schedule** schedule);
/* Takes effect at the next tutti_use. */
tutti_status tutti_schedule_set(tutti_schedule* schedule, const char* parameter, const char* value);
/* -1 for null. */
tutti_kind tutti_schedule_kind(const tutti_schedule* schedule);
void tutti_schedule_free(tutti_schedule* schedule);
tutti_status tutti_use(tutti_communicator* communicator, const tutti_schedule* schedule);
tutti_status tutti_use_rules(tutti_communicator* communicator, tutti_kind kind);

/* Memory that stays registered. */

tutti_status tutti_allocate(size_t bytes, void** data);
void tutti_deallocate(void* data);
tutti_status tutti_register(const void* data, size_t bytes, bool writable, tutti_registration** registration);
void tutti_registration_free(tutti_registration* registration);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
