// As much of the CUDA driver as Tutti and its tests use. As with a real GPU, touching device memory is a
// fault. Copies need a current context, and the tests leave it to Tutti to find one.
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201 };
enum { ATTRIBUTE_CONTEXT = 1, ATTRIBUTE_MEMORY_TYPE = 2, MEMORY_TYPE_DEVICE = 2 };
enum { CAPACITY = 64 << 20, ALIGNMENT = 256 };

static char contents[CAPACITY];
static char* addresses;
static atomic_size_t used;
static _Thread_local void* current_context;

__attribute__((constructor)) static void reserve_addresses(void) {
  addresses = mmap(NULL, CAPACITY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/// Null unless all the bytes are allocated device memory.
static char* contents_at(const char* address, size_t bytes) {
  const size_t offset = (size_t)address - (size_t)addresses;
  return offset < used && bytes <= used - offset ? contents + offset : NULL;
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  const size_t offset = atomic_fetch_add(&used, (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
  *address = addresses + offset;
  return offset + bytes <= CAPACITY ? SUCCESS : OUT_OF_MEMORY;
}

int cuPointerGetAttribute(void* value, int attribute, const void* address) {
  if (contents_at(address, 1) == NULL) return INVALID_VALUE;
  if (attribute == ATTRIBUTE_CONTEXT) *(void**)value = contents;
  if (attribute == ATTRIBUTE_MEMORY_TYPE) *(unsigned*)value = MEMORY_TYPE_DEVICE;
  return SUCCESS;
}

int cuCtxPushCurrent_v2(void* context) {
  current_context = context;
  return SUCCESS;
}

int cuCtxPopCurrent_v2(void** context) {
  *context = current_context;
  current_context = NULL;
  return SUCCESS;
}

static int copy(void* to, const void* from, size_t bytes) {
  if (current_context == NULL) return INVALID_CONTEXT;
  if (to == NULL || from == NULL) return INVALID_VALUE;
  memcpy(to, from, bytes);
  return SUCCESS;
}

int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) {
  return copy(contents_at(to, bytes), from, bytes);
}
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return copy(to, contents_at(from, bytes), bytes);
}

/// Not the driver's: lets a test reach device memory.
void* stand_in_contents(const void* address) { return contents_at(address, 1); }
