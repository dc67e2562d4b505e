// Runs a grid on one CPU thread, with one fiber for each CUDA thread (x86-64 only).
//
// The schedule is as lopsided as CUDA allows, so that a missing barrier changes the answer: a thread runs until it
// must wait, a warp runs until the block must meet, and a block runs until it ends or spins on another block.
// `reversed` turns round the order of lanes, warps and blocks. The build puts device.h in front of this file.

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>


dim3 threadIdx, blockIdx, blockDim, gridDim;
int block_votes;
unsigned long long lane_values[32];
unsigned lane_votes;

// Saves the callee-saved registers and the stack pointer to `*from`, and resumes the stack `to`. It ends in a jump,
// and is reached by tail calls, because a `ret` on another stack is always mispredicted.
extern "C" void switch_stack(void** from, void* to) __attribute__((visibility("hidden")));
asm(R"(
  .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");

namespace {

constexpr int MAX_THREADS = 1024, MAX_RESIDENT = 8, MAX_SHARED = 48 * 1024, MAX_IDLE_SWEEPS = 1000;
constexpr size_t STACK_BYTES = 32 * 1024 + 192;  // not a power of two, or all stacks would share cache sets

enum State { READY, AT_WARP, AT_BLOCK, DONE };

struct Fiber {
  void* stack;
  State state;
  int line;
  unsigned mask;
  unsigned long long value;
};

struct Block {
  dim3 index;
  bool done;
  Fiber fibers[MAX_THREADS];
  char shared[MAX_SHARED];
};

struct Launch {
  void (*kernel)(void**);
  void** arguments;
  char* shared;
  long shared_bytes;
  unsigned poison;
  bool reversed;
} launch;

Block resident[MAX_RESIDENT];
Block* block;
char* stacks;
void* scheduler_stack;
unsigned ready_lanes;
bool spinning;  // a thread of the current block waits for another block
long progress;  // meetings and exits so far: spinning blocks that add none are deadlocked
sigjmp_buf on_fault;
char message[256];

// Hands over to the next of the warp's ready lanes, or to the scheduler after the last of them.
inline void resume_next(void** from) {
  if (!ready_lanes) return switch_stack(from, scheduler_stack);
  int lane = launch.reversed ? 31 - __builtin_clz(ready_lanes) : __builtin_ctz(ready_lanes);
  ready_lanes ^= 1u << lane;
  threadIdx.x = threadIdx.x / 32 * 32 + lane;
  switch_stack(from, block->fibers[threadIdx.x].stack);
}

inline void suspend(State state, int line, unsigned mask, unsigned long long value) {
  Fiber& fiber = block->fibers[threadIdx.x];
  fiber.state = state, fiber.line = line, fiber.mask = mask, fiber.value = value;
  resume_next(&fiber.stack);
}

void run_thread() {
  launch.kernel(launch.arguments);
  progress++;
  suspend(DONE, 0, 0, 0);
}

int in_order(long i, long count) { return launch.reversed ? count - 1 - i : i; }

void start(int seat, long number) {
  Block& fresh = resident[seat];
  fresh.index = {unsigned(number % gridDim.x), unsigned(number / gridDim.x % gridDim.y),
                 unsigned(number / gridDim.x / gridDim.y)};
  fresh.done = false;
  for (unsigned thread = 0; thread < blockDim.x; thread++) {
    void** top = (void**)(stacks + (size_t(seat) * MAX_THREADS + thread + 1) * STACK_BYTES);
    top[-2] = (void*)run_thread;
    fresh.fibers[thread] = {top - 8, READY, 0, 0, 0};
  }
  for (long at = 0; at + 4 <= launch.shared_bytes; at += 4) memcpy(fresh.shared + at, &launch.poison, 4);
}

// Returns the first group of lanes that has fully arrived at one warp-level call, and publishes its values.
unsigned complete_group(const Fiber* lanes) {
  for (int leader = 0; leader < 32; leader++) {
    if (lanes[leader].state != AT_WARP) continue;
    unsigned mask = lanes[leader].mask, arrived = 0, votes = 0;
    int line = lanes[leader].line;
    for (int lane = 0; lane < 32; lane++) {
      arrived |= unsigned((lanes[lane].mask == mask) & (lanes[lane].line == line)) << lane;
      votes |= unsigned(lanes[lane].value & 1) << lane;
      lane_values[lane] = lanes[lane].value;
    }
    lane_votes = votes;
    if (arrived == mask) return mask;
  }
  return 0;
}

void run_warp(int first) {
  const Fiber* lanes = block->fibers + first;
  ready_lanes = 0;
  for (int lane = 0; lane < 32; lane++) ready_lanes |= unsigned(lanes[lane].state == READY) << lane;
  for (threadIdx.x = first; ready_lanes; ready_lanes = complete_group(lanes)) resume_next(&scheduler_stack);
}

// Runs the current block until it ends or one of its threads spins.
void run_warps() {
  Fiber* fibers = block->fibers;
  for (int threads = blockDim.x, warps = threads / 32;; progress++) {
    for (int i = 0; i < warps; i++) {
      run_warp(32 * in_order(i, warps));
      if (spinning) return;
    }
    block_votes = 0;
    for (int thread = 0; thread < threads; thread++) {
      threadIdx.x = thread;
      if (fibers[thread].state == AT_WARP) fault("divergent warp: lanes of the mask never arrive", fibers[thread].line);
      if (fibers[thread].line != fibers[0].line) fault("divergent barrier", fibers[thread].line ?: fibers[0].line);
      block_votes += fibers[thread].value;
    }
    if ((block->done = fibers[0].state == DONE)) return;
    for (int thread = 0; thread < threads; thread++) fibers[thread].state = READY;
  }
}

void run_block(int seat) {
  block = resident + seat;
  blockIdx = block->index;
  spinning = false;
  memcpy(launch.shared, block->shared, launch.shared_bytes);
  run_warps();
  if (!block->done) memcpy(block->shared, launch.shared, launch.shared_bytes);
}

// Runs blocks `seats` at a time. Only blocks that are resident together may wait for each other.
void run_grid(long blocks, int seats) {
  for (long first = 0; first < blocks; first += seats) {
    for (int seat = 0; seat < seats; seat++) start(seat, in_order(first + seat, blocks));
    for (int running = seats, idle = 0; running;) {
      long before = progress;
      for (int seat = 0; seat < seats; seat++)
        if (!resident[seat].done) run_block(seat), running -= resident[seat].done;
      idle = progress == before ? idle + 1 : 0;
      if (idle > MAX_IDLE_SWEEPS) fault("deadlock: every resident block is spinning", 0);
    }
  }
}

void on_signal(int number) {
  fault(number == SIGILL ? "misaligned access" : number == SIGFPE ? "division by zero" : "illegal address", 0);
}

}  // namespace

void meet_block(int line, bool predicate) { suspend(AT_BLOCK, line, 0, predicate); }

void meet_warp(int line, unsigned mask, unsigned long long value) { suspend(AT_WARP, line, mask, value); }

void let_other_blocks_run() {
  spinning = true;
  suspend(READY, 0, 0, 0);
}

void fault(const char* what, int line) {
  snprintf(message, sizeof message, "%d:%s (thread %u, block %u,%u)", line, what, threadIdx.x, blockIdx.x, blockIdx.y);
  siglongjmp(on_fault, 1);
}

// Returns null, or "line:what went wrong", where line 0 is unknown.
extern "C" const char* run(void (*kernel)(void**), void** arguments, const unsigned* grid, unsigned threads,
                           char* shared, long shared_bytes, unsigned poison, bool reversed, bool cooperative) {
  constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  long blocks = long(grid[0]) * grid[1] * grid[2];
  if (shared_bytes > MAX_SHARED) return "0:more than 48 KiB of static shared memory";
  if (cooperative && blocks > MAX_RESIDENT) return "0:too many blocks for a cooperative launch";
  if (!stacks)
    stacks = (char*)mmap(nullptr, MAX_RESIDENT * MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  launch = {kernel, arguments, shared, shared_bytes, poison, reversed};
  gridDim = {grid[0], grid[1], grid[2]};
  blockDim = {threads, 1, 1};

  struct sigaction handler = {}, previous[4];
  handler.sa_handler = on_signal;
  for (int i = 0; i < 4; i++) sigaction(SIGNALS[i], &handler, previous + i);
  message[0] = 0;
  if (!sigsetjmp(on_fault, true)) run_grid(blocks, cooperative ? blocks : 1);
  for (int i = 0; i < 4; i++) sigaction(SIGNALS[i], previous + i, nullptr);
  return message[0] ? message : nullptr;
}
