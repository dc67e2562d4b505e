// Runs a grid on one CPU thread, and holds the instructions that decide which threads run next.
//
// The schedule is lopsided, so that a missing barrier changes the answer: half a warp runs until it must wait, a warp
// until the block must meet, and a block until it ends or sleeps. `launch.reversed` turns round the order of all three.

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "machine.h"

// The first registers, in the order of SPECIAL_REGISTERS in assembler.py. All but the last have an x, a y and a z.
enum { THREAD_INDEX = 0, BLOCK_SIZE = 3, BLOCK_INDEX = 6, GRID_SIZE = 9, LANE = 12 };
enum { MOST_IDLE_SWEEPS = 1000 };

// Mirrored by `_Fault` in interpreter.py.
typedef struct {
  int instruction;
  char message[256];
} Fault;

Launch launch;
static Fault last_fault;
static jmp_buf on_fault;
static u64 progress;    // barriers passed and threads ended: sleeping blocks that add none are deadlocked
static s64 jumps_left;  // so that an endless loop ends

void fault(const Group* group, int seat, const char* format, ...) {
  char what[180];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  const u32* block = group->block->index;
  snprintf(last_fault.message, sizeof last_fault.message, "%s (thread %d of block %u,%u,%u)", what,
           group->warp->first_thread + lane_of(seat), block[0], block[1], block[2]);
  last_fault.instruction = group->pc - 1;
  longjmp(on_fault, 1);
}

// Reports the first of some threads that wait in vain.
static _Noreturn void stuck(Block* block, Warp* warp, u32 seats, const char* message) {
  int seat = __builtin_ctz(seats);
  fault(&(Group){.block = block, .warp = warp, .pc = warp->pc[seat]}, seat, message);
}

static u64 in_order(u64 position, u64 count) { return launch.reversed ? count - 1 - position : position; }

// ---- Control flow ----

// The members for which a predicate is true.
INLINE u32 members_where(const Group* group, const u64* predicate) {
  u64 seats = 0;
  for (u64 i = 0; i < HALF; i++) seats |= (predicate[i] & 1) << i;
  return seats << group->first_seat & group->seats;
}

// Records where some members go on from, and takes them out of the group.
INLINE void leave(Group* group, u32 seats, int pc) {
  int* pcs = group->warp->pc + group->first_seat;
  u32 own = seats >> group->first_seat;
  FOR_HALF(i) pcs[i] = own >> i & 1 ? pc : pcs[i];
  group->seats &= ~seats;
  group->limit = 0;
}

INLINE void wait_in(Group* group, u32* state) {
  *state |= group->seats;
  group->warp->ready &= ~group->seats;
  leave(group, group->seats, group->pc);
}

INLINE void branch(Group* group, u32 taken, int target) {
  if (!taken) return;
  if (--jumps_left < 0) fault(group, __builtin_ctz(taken), "the kernel does not end");
  if (taken == group->seats) group->pc = target;
  else leave(group, taken, target);
}

// The first operand of each is the number of the instruction to go to.
INSTRUCTION(jump) { branch(group, group->seats, instruction->operands[0]); }
INSTRUCTION(jump_if) { branch(group, members_where(group, OPERAND(1)), instruction->operands[0]); }
INSTRUCTION(jump_unless) { branch(group, group->seats & ~members_where(group, OPERAND(1)), instruction->operands[0]); }

INSTRUCTION(exit) {
  u32 exited = 0;
  wait_in(group, &exited);
  progress++;
}

INSTRUCTION(trap) { fault(group, __builtin_ctz(group->seats), "a trap or a failed assertion"); }
INSTRUCTION(sleep) { wait_in(group, &group->warp->asleep); }

// Waits for the lanes of a mask. The instruction after this one is then run once, for all of them.
INSTRUCTION(meet_warp) { wait_in(group, &group->warp->at_warp); }

// Waits for the whole block, and counts a predicate.
INSTRUCTION(meet_block) {
  group->block->pending_votes += __builtin_popcount(members_where(group, OPERAND(0)));
  wait_in(group, &group->warp->at_barrier);
}

INSTRUCTION(block_votes) { SET_MEMBERS(OPERAND(0), i, group->block->votes); }

// ---- Warps ----

// Runs the ready threads of half a warp until none is left. Those furthest behind go first, which lets them catch up.
static void run_half(Block* block, Warp* warp, int first_seat) {
  Group group;
  group.registers = warp->registers + first_seat, group.constants = launch.program->constants;
  group.first_seat = first_seat, group.warp = warp, group.block = block;
  Instruction* code = launch.program->code;
  for (u32 ready; (ready = (u16)(warp->ready >> first_seat));) {
    int pcs[HALF], lowest = INT_MAX, limit = INT_MAX;
    u32 members = 0;
    FOR_HALF(i) pcs[i] = warp->pc[first_seat + i] | (ready >> i & 1 ? 0 : INT_MAX);
    for (int i = 0; i < HALF; i++) lowest = pcs[i] < lowest ? pcs[i] : lowest;
    for (int i = 0; i < HALF; i++) members |= (u32)(pcs[i] == lowest) << i;
    FOR_HALF(i) group.active[i] = -(u64)(pcs[i] == lowest);
    FOR_SEATS(i, ready & ~members) limit = pcs[i] < limit ? pcs[i] : limit;
    group.seats = members << first_seat, group.pc = lowest, group.limit = limit;
    while (group.pc < group.limit) {
      Instruction* instruction = code + group.pc++;
      instruction->run(instruction, &group);
    }
    if (group.seats) leave(&group, group.seats, group.pc);
  }
}

static u32 seats_of(u32 lanes) {
  if (lanes == ~0u) return lanes;
  u32 seats = 0;
  FOR_SEATS(lane, lanes) seats |= 1u << seat_of(lane);
  return seats;
}

// Runs one warp-wide instruction at which all the lanes of its mask have arrived. Returns whether there was one.
static bool run_collective(Block* block, Warp* warp) {
  Group group;
  group.registers = warp->registers, group.constants = launch.program->constants;
  group.first_seat = 0, group.warp = warp, group.block = block;
  FOR_SEATS(leader, warp->at_warp) {
    int pc = warp->pc[leader];
    Instruction* instruction = launch.program->code + pc;
    const u64* masks = operand(instruction - 1, &group, 0);
    u32 mask = masks[leader], arrived = 0;
    for (int seat = 0; seat < WARP; seat++) arrived |= (u32)((warp->pc[seat] == pc) & ((u32)masks[seat] == mask)) << seat;
    group.seats = arrived & warp->at_warp, group.pc = pc + 1;
    if (group.seats != (seats_of(mask) & warp->present)) continue;
    instruction->run(instruction, &group);
    for (int seat = 0; seat < WARP; seat++) warp->pc[seat] += group.seats >> seat & 1;
    warp->at_warp &= ~group.seats;
    warp->ready |= group.seats;
    return true;
  }
  return false;
}

static void run_warp(Block* block, Warp* warp) {
  do {
    run_half(block, warp, HALF * in_order(0, 2));
    run_half(block, warp, HALF * in_order(1, 2));
  } while (run_collective(block, warp));
}

// ---- Blocks ----

static int block_threads(void) { return launch.block[0] * launch.block[1] * launch.block[2]; }
static int block_warps(void) { return (block_threads() + WARP - 1) / WARP; }

// With no thread left to run, all must have ended or be at the same barrier. Lets them through it.
static void pass_barrier(Block* block) {
  Warp *warps = block->warps, *end = warps + block_warps(), *waiting = NULL;
  for (Warp* warp = warps; warp < end; warp++) {
    if (warp->at_warp) stuck(block, warp, warp->at_warp, "divergent warp: lanes of the mask never arrive");
    if (warp->at_barrier) waiting = warp;
  }
  block->finished = !waiting;
  if (block->finished) return;
  int pc = waiting->pc[__builtin_ctz(waiting->at_barrier)];
  for (Warp* warp = warps; warp < end; warp++) {
    u32 here = 0;
    for (int seat = 0; seat < WARP; seat++) here |= (u32)(warp->pc[seat] == pc) << seat;
    if ((here & warp->at_barrier) != warp->present) stuck(block, waiting, waiting->at_barrier, "divergent barrier");
  }
  for (Warp* warp = warps; warp < end; warp++) warp->ready = warp->at_barrier, warp->at_barrier = 0;
  block->votes = block->pending_votes, block->pending_votes = 0;
  progress++;
}

// Runs a block until it ends or some of its threads sleep. Returns one of their warps, or null.
static Warp* run_block(Block* block) {
  while (!block->finished) {
    Warp* sleeper = NULL;
    for (int position = 0, count = block_warps(); position < count; position++) {
      Warp* warp = block->warps + in_order(position, count);
      warp->ready |= warp->asleep, warp->asleep = 0;
      run_warp(block, warp);
      if (warp->asleep) sleeper = warp;
    }
    if (sleeper) return sleeper;
    pass_barrier(block);
  }
  return NULL;
}

static void set_everywhere(Warp* warp, int number, u64 value) {
  for (int seat = 0; seat < WARP; seat++) warp->registers[number * WARP + seat] = value;
}

static u64 padded(u64 bytes) { return (bytes + 63) / 64 * 64; }
static u64 register_bytes(void) { return (u64)launch.program->register_count * WARP * sizeof(u64); }
static u64 local_bytes(void) { return padded(launch.program->local_bytes * WARP); }

static u64 block_bytes(void) {
  return padded(sizeof(Block)) + padded(launch.shared_bytes) + block_warps() * (register_bytes() + local_bytes());
}

// Lays a block out in `block_bytes` of memory, and sets what is the same for every block of the grid.
static void prepare(Block* block) {
  block->shared = (char*)block + padded(sizeof(Block));
  char* room = block->shared + padded(launch.shared_bytes);
  const u32* size = launch.block;
  for (int first = 0; first < block_threads(); first += WARP, room += register_bytes() + local_bytes()) {
    Warp* warp = block->warps + first / WARP;
    *warp = (Warp){.registers = (u64*)room, .locals = room + register_bytes(), .first_thread = first};
    u32 x = first % size[0], y = first / size[0] % size[1], z = first / size[0] / size[1];
    for (int lane = 0; lane < WARP && first + lane < block_threads(); lane++) {
      u64* own = warp->registers + seat_of(lane);
      own[THREAD_INDEX * WARP] = x, own[(THREAD_INDEX + 1) * WARP] = y, own[(THREAD_INDEX + 2) * WARP] = z;
      own[LANE * WARP] = lane;
      warp->present |= 1u << seat_of(lane);
      if (++x == size[0]) x = 0, y++;
      if (y == size[1]) y = 0, z++;
    }
    for (int axis = 0; axis < 3; axis++) {
      set_everywhere(warp, BLOCK_SIZE + axis, size[axis]);
      set_everywhere(warp, GRID_SIZE + axis, launch.grid[axis]);
    }
  }
}

static void start(Block* block, u64 number) {
  for (int axis = 0; axis < 3; number /= launch.grid[axis++]) block->index[axis] = number % launch.grid[axis];
  block->finished = false, block->pending_votes = 0;
  fill_with_poison(block->shared, launch.shared_bytes, launch.poison);
  for (Warp* warp = block->warps; warp < block->warps + block_warps(); warp++) {
    memset(warp->pc, 0, sizeof warp->pc);
    warp->ready = warp->present;
    fill_with_poison(warp->locals, local_bytes(), launch.poison);
    for (int axis = 0; axis < 3; axis++) set_everywhere(warp, BLOCK_INDEX + axis, block->index[axis]);
  }
}

// ---- Grids ----

// Runs the blocks, `resident` at a time. Only blocks that are resident together may wait for each other.
static void run_grid(char* room, u64 blocks, u64 resident) {
  u64 stride = block_bytes();
  for (u64 i = 0; i < resident; i++) prepare((Block*)(room + i * stride));
  for (u64 first = 0; first < blocks; first += resident) {
    for (u64 i = 0; i < resident; i++) start((Block*)(room + i * stride), in_order(first + i, blocks));
    for (int idle = 0, sleeping = true; sleeping;) {
      u64 before = progress;
      sleeping = false;
      for (u64 i = 0; i < resident; i++) {
        Block* block = (Block*)(room + i * stride);
        Warp* sleeper = run_block(block);
        if (sleeper && idle > MOST_IDLE_SWEEPS) stuck(block, sleeper, sleeper->asleep, "deadlock: every block waits");
        sleeping |= sleeper != NULL;
      }
      idle = progress == before ? idle + 1 : 0;
    }
  }
}

// Memory that is kept from launch to launch, since fresh pages are slow.
static char* working_memory(u64 bytes) {
  static char* memory;
  static u64 size;
  if (bytes > size) {
    free(memory);
    memory = aligned_alloc(64, bytes);
    size = memory ? bytes : 0;
  }
  return memory;
}

// `shape` is the grid's x, y and z, then the block's. `arguments` points to each argument. Returns null if all is well.
EXPORT const Fault* run_kernel(const Program* program, char** arguments, const u32* shape, u32 dynamic_shared_bytes,
                               u32 poison, bool reversed, bool cooperative, s64 most_jumps) {
  launch = (Launch){program, NULL, {shape[0], shape[1], shape[2]}, {shape[3], shape[4], shape[5]},
                    program->shared_bytes + dynamic_shared_bytes, poison, reversed};
  jumps_left = most_jumps;
  u64 blocks = (u64)shape[0] * shape[1] * shape[2], resident = cooperative ? blocks : 1;
  launch.parameters = working_memory(padded(program->parameter_bytes) + resident * block_bytes());
  if (!launch.parameters) {
    last_fault = (Fault){0, "the host has no memory for this many resident blocks"};
    return &last_fault;
  }
  for (int i = 0; i < program->parameter_count; i++)
    memcpy(launch.parameters + program->parameter_offsets[i], arguments[i], program->parameter_sizes[i]);
  if (setjmp(on_fault)) return &last_fault;
  run_grid(launch.parameters + padded(program->parameter_bytes), blocks, resident);
  return NULL;
}
