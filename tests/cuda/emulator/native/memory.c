// Device memory, and the instructions that touch it. Every access is checked for its bounds and its alignment.
//
// A global address is the host's own. Shared, local and parameter addresses count from zero; as generic addresses they
// have the number of their space in the top bits.

#include <stdlib.h>
#include <sys/mman.h>

#include "machine.h"

enum Space { GLOBAL, SHARED, LOCAL, PARAMETER };  // as `Space` in instructions.py
enum { SPACE_SHIFT = 60 };

// ---- Allocations ----

enum {
  GUARD_BYTES = 512,  // on each side and owned by nobody, so that a near miss cannot land in another allocation
  UNTOUCHED_BYTES = 1 << 28,  // from this size memory is zeros rather than poison, and real only where it is used
};

typedef struct {
  u64 start, bytes;
} Allocation;

static Allocation* allocations;  // by address
static int allocation_count, allocation_room;

void fill_with_poison(char* start, u64 bytes, u32 poison) {
  for (u64 i = 0; i < (bytes + 3) / 4; i++) ((u32*)start)[i] = poison;
}

// The number of allocations that start at or before an address.
static int count_up_to(u64 address) {
  int low = 0, high = allocation_count;
  while (low < high) {
    int middle = (low + high) / 2;
    if (allocations[middle].start <= address) low = middle + 1;
    else high = middle;
  }
  return low;
}

INLINE bool holds(Allocation allocation, u64 address, u64 bytes) {
  u64 offset = address - allocation.start;
  return (offset <= allocation.bytes) & (offset + bytes <= allocation.bytes);
}

EXPORT bool is_allocated(u64 address, u64 bytes) {
  int count = count_up_to(address);
  return count && holds(allocations[count - 1], address, bytes);
}

// Returns zero if the host has no room.
EXPORT u64 allocate(u64 bytes, u32 poison) {
  void* memory;
  if (bytes < UNTOUCHED_BYTES) {
    if (posix_memalign(&memory, GUARD_BYTES, bytes + 2 * GUARD_BYTES)) return 0;
    fill_with_poison((char*)memory + GUARD_BYTES, bytes, poison);
  } else {
    memory = mmap(NULL, bytes + 2 * GUARD_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return 0;
  }
  if (allocation_count == allocation_room)
    allocations = realloc(allocations, (allocation_room += 1024) * sizeof(Allocation));
  u64 start = (u64)memory + GUARD_BYTES;
  int place = count_up_to(start);
  memmove(allocations + place + 1, allocations + place, (allocation_count++ - place) * sizeof(Allocation));
  allocations[place] = (Allocation){start, bytes};
  return start;
}

EXPORT void release(u64 start) {
  int place = count_up_to(start) - 1;
  u64 bytes = allocations[place].bytes;
  memmove(allocations + place, allocations + place + 1, (--allocation_count - place) * sizeof(Allocation));
  if (bytes < UNTOUCHED_BYTES) free((char*)start - GUARD_BYTES);
  else munmap((char*)start - GUARD_BYTES, bytes + 2 * GUARD_BYTES);
}

// ---- Addresses ----

// The operands of every instruction here. OFFSET, SPACE and COUNT, the length of a vector, are plain integers.
// LAST_ALLOCATION is where the instruction remembers the allocation that it used.
enum { BASE, OFFSET, SPACE, COUNT, VALUES, LAST_ALLOCATION = MOST_OPERANDS - 1 };

// A range of addresses, and where it lies in the host's memory for seat 0 of the warp and for each seat after.
typedef struct {
  Allocation range;
  u64 host, host_step;
} Window;

INLINE Window window_on(enum Space space, int allocation, const Group* group) {
  const Program* program = launch.program;
  if (space == SHARED) return (Window){{0, launch.shared_bytes}, (u64)group->block->shared, 0};
  if (space == LOCAL) return (Window){{0, program->local_bytes}, (u64)group->warp->locals, program->local_bytes};
  if (space == PARAMETER) return (Window){{0, program->parameter_bytes}, (u64)launch.parameters, 0};
  if (allocation < 0 || allocation >= allocation_count) return (Window){{0, 0}, 0, 0};
  return (Window){allocations[allocation], allocations[allocation].start, 0};
}

// Finds one thread's access wherever it is, or says what is wrong with it.
static u64 locate_one(Instruction* instruction, const Group* group, int seat, u64 address, u64 bytes, const char* verb) {
  static const char* NAMES[] = {"an array", "shared memory", "local memory", "the parameters"};
  enum Space space = instruction->operands[SPACE];
  if (space == GLOBAL && address >> SPACE_SHIFT <= PARAMETER) {
    space = address >> SPACE_SHIFT;
    address -= (u64)space << SPACE_SHIFT;
  }
  if (space == GLOBAL) instruction->operands[LAST_ALLOCATION] = count_up_to(address + GUARD_BYTES) - 1;
  Window window = window_on(space, instruction->operands[LAST_ALLOCATION], group);
  s64 offset = space == GLOBAL ? (s64)(address - window.range.start) : (s32)address;
  if (!holds(window.range, address, bytes)) {
    if (space == GLOBAL && (!window.host || (u64)(offset + GUARD_BYTES) > window.range.bytes + 2 * GUARD_BYTES))
      fault(group, seat, "%s the illegal address %#llx", verb, (long long)address);
    fault(group, seat, "%s outside %s of %lld bytes, at byte %lld", verb, NAMES[space], (long long)window.range.bytes,
          (long long)offset);
  }
  if (address % bytes) fault(group, seat, "%s %d bytes at a misaligned address", verb, (int)bytes);
  return window.host + seat * window.host_step + offset;
}

// Gives the host address of each member's access, and a harmless one for the other seats. Nearly always, all are in
// the window that the instruction used last time.
static void locate(Instruction* instruction, const Group* group, u64 bytes, const char* verb, u64* restrict places) {
  static u64 nowhere[8];
  enum Space space = instruction->operands[SPACE];
  Window window = window_on(space, instruction->operands[LAST_ALLOCATION], group);
  const u64* base = OPERAND(BASE);
  u64 offset = instruction->operands[OFFSET], width = space == GLOBAL ? ~0ull : 0xffffffff, missed = 0;
  u64 host = window.host + group->first_seat * window.host_step - window.range.start;
  for (u64 i = 0; i < HALF; i++) {
    u64 address = (base[i] + offset) & width, place = host + i * window.host_step + address;
    missed |= group->active[i] & ((address & (bytes - 1)) | !holds(window.range, address, bytes));
    places[i] = (place & group->active[i]) | ((u64)nowhere & ~group->active[i]);
  }
  if (!missed) return;
  FOR_SEATS(i, group->seats >> group->first_seat)
    places[i] = locate_one(instruction, group, group->first_seat + i, (base[i] + offset) & width, bytes, verb);
}

// ---- Instructions ----

#define LOAD(T)                                                                     \
  INSTRUCTION(ld_##T) {                                                             \
    u64 places[HALF];                                                               \
    int count = instruction->operands[COUNT];                                       \
    locate(instruction, group, count * sizeof(T), "read", places);                  \
    for (int k = 0; k < count; k++) SET_MEMBERS(OPERAND(VALUES + k), i, ((T*)places[i])[k]); \
  }

#define STORE(T)                                                    \
  INSTRUCTION(st_##T) {                                             \
    u64 places[HALF];                                               \
    int count = instruction->operands[COUNT];                       \
    locate(instruction, group, count * sizeof(T), "wrote", places); \
    for (int k = 0; k < count; k++) {                               \
      const u64* values = OPERAND(VALUES + k);                      \
      for (int i = 0; i < HALF; i++) ((T*)places[i])[k] = values[i]; \
    }                                                               \
  }

LOAD(u8) LOAD(u16) LOAD(u32) LOAD(u64) LOAD(s8) LOAD(s16) LOAD(s32)
STORE(u8) STORE(u16) STORE(u32) STORE(u64)

// The values are the result, which is what memory held, then b and c.
#define ATOMIC(NAME, T, UPDATED)                                              \
  INSTRUCTION(atom_##NAME##_##T) {                                            \
    u64 places[HALF];                                                         \
    locate(instruction, group, sizeof(T), "wrote", places);                   \
    for (int turn = 0; turn < HALF; turn++) {                                 \
      int i = launch.reversed ? HALF - 1 - turn : turn;                       \
      if (!group->active[i]) continue;                                        \
      T old = *(T*)places[i], b = read_##T(OPERAND(VALUES + 1)[i]);           \
      __attribute__((unused)) T c = read_##T(OPERAND(VALUES + 2)[i]);         \
      *(T*)places[i] = UPDATED;                                               \
      OPERAND(VALUES)[i] = write_##T(old);                                    \
    }                                                                         \
  }

#define ORDERED_ATOMICS(T) ATOMIC(add, T, old + b) ATOMIC(min, T, old < b ? old : b) ATOMIC(max, T, old > b ? old : b)
#define BITWISE_ATOMICS(T) \
  ATOMIC(and, T, old & b) ATOMIC(or, T, old | b) ATOMIC(xor, T, old ^ b) ATOMIC(exch, T, b) ATOMIC(cas, T, old == b ? c : old)

ORDERED_ATOMICS(u32) ORDERED_ATOMICS(s32) ORDERED_ATOMICS(u64) ORDERED_ATOMICS(s64)
BITWISE_ATOMICS(u32) BITWISE_ATOMICS(u64)
ATOMIC(cas, u16, old == b ? c : old)
ATOMIC(inc, u32, old >= b ? 0 : old + 1)
ATOMIC(dec, u32, old == 0 || old > b ? b : old - 1)
ATOMIC(add, f32, old + b) ATOMIC(add, f64, old + b)
