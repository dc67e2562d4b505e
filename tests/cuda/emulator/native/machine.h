// What the parts of the interpreter share.
//
// A kernel is an array of instructions, each a C function with its operands. One call of that function serves up to 16
// threads, in loops that the compiler turns into vector code. Those 16 are half a warp: the lanes with an even number of
// set bits, or those with an odd number. One half runs until it must wait before the other starts, so lanes that
// exchange data without __syncwarp get the wrong answer. A lane's place in a register is its *seat*: seats 0 to 15 are
// one half, and 16 to 31 the other.

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;
typedef double f64;

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))

enum { WARP = 32, HALF = 16, MOST_OPERANDS = 14 };

typedef struct Instruction Instruction;
typedef struct Group Group;

// An operand is a register's number, or ~n for constant n, or a plain integer where the instruction says so.
struct Instruction {
  void (*run)(Instruction*, Group*);
  int operands[MOST_OPERANDS];
};

// Mirrored by `Program` in interpreter.py.
typedef struct {
  Instruction* code;
  u64* constants;  // each repeated for the 32 seats
  int* parameter_offsets;
  int* parameter_sizes;
  int parameter_count, parameter_bytes, register_count, shared_bytes, local_bytes;
} Program;

typedef struct {
  u64* registers;  // every register has 64 bits a seat, whatever its type
  char* locals;
  int pc[WARP];
  u32 present, ready, at_warp, at_barrier, asleep;  // sets of seats; one that is in none of the last four has exited
  int first_thread;
} Warp;

typedef struct {
  Warp warps[WARP];
  char* shared;
  u32 index[3];
  int votes, pending_votes;  // the true predicates at the last barrier, and so far at the next
  bool finished;
} Block;

// Threads that are at the same instruction and run it together.
struct Group {
  u64 active[HALF];  // all ones for a member, from `first_seat` on
  u64* registers;    // the warp's, from `first_seat` on
  u64* constants;
  u32 seats;
  int first_seat;
  int pc;     // the next instruction
  int limit;  // the group stops here, where other threads are waiting to join it
  Warp* warp;
  Block* block;
};

typedef struct {
  const Program* program;
  char* parameters;
  u32 grid[3], block[3];
  u64 shared_bytes;
  u32 poison;
  bool reversed;
} Launch;

extern Launch launch;

// Ends the launch with a message about the thread in `seat`.
_Noreturn void fault(const Group* group, int seat, const char* format, ...);
void fill_with_poison(char* start, u64 bytes, u32 poison);

INLINE int seat_of(int lane) { return __builtin_parity(lane) * HALF + lane / 2; }
INLINE int lane_of(int seat) { return seat % HALF * 2 + (seat / HALF ^ __builtin_parity(seat % HALF)); }

INLINE u64* operand(const Instruction* instruction, const Group* group, int position) {
  s64 number = instruction->operands[position];
  return number < 0 ? group->constants + ~number * WARP : group->registers + number * WARP;
}

// Defines the instruction that instructions.py knows as NAME.
#define INSTRUCTION(NAME) EXPORT void ptx_##NAME(Instruction* instruction, Group* group)
#define OPERAND(POSITION) operand(instruction, group, POSITION)

// Seats do not depend on each other, even when the result replaces an input.
#define FOR_HALF(i) _Pragma("omp simd") for (int i = 0; i < HALF; i++)
#define FOR_SEATS(seat, seats) \
  for (u32 left = (seats), seat; left && (seat = __builtin_ctz(left), true); left &= left - 1)

// Sets the members' seats of a register. The value is worked out for the other seats too, so it must not trap.
#define SET_MEMBERS(REGISTER, i, VALUE)                                           \
  do {                                                                            \
    u64* result = (REGISTER);                                                     \
    FOR_HALF(i) result[i] ^= (result[i] ^ (u64)(VALUE)) & group->active[i];       \
  } while (0)

// For each type T, read_T takes a value from a register's low bits, and write_T extends one to all 64.
#define INTEGER_TYPE(T)                          \
  INLINE T read_##T(u64 bits) { return bits; }   \
  INLINE u64 write_##T(T value) { return value; }
#define FLOAT_TYPE(T, BITS)                                                               \
  INLINE T read_##T(u64 bits) { return (union { BITS bits; T value; }){bits}.value; }     \
  INLINE u64 write_##T(T value) { return (union { T value; BITS bits; }){value}.bits; }

INTEGER_TYPE(u8) INTEGER_TYPE(u16) INTEGER_TYPE(u32) INTEGER_TYPE(u64)
INTEGER_TYPE(s8) INTEGER_TYPE(s16) INTEGER_TYPE(s32) INTEGER_TYPE(s64)
FLOAT_TYPE(f32, u32) FLOAT_TYPE(f64, u64)

typedef u64 pred;
INLINE pred read_pred(u64 bits) { return bits & 1; }
INLINE u64 write_pred(pred value) { return value & 1; }

// float32 under the modifier .ftz, which flushes subnormal inputs and results to zero.
typedef float ftz32;
INLINE u64 flushed(u64 bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }
INLINE ftz32 read_ftz32(u64 bits) { return read_f32(flushed(bits)); }
INLINE u64 write_ftz32(ftz32 value) { return flushed(write_f32(value)); }

// Half precision is held in a double, since not every C compiler has it.
typedef double f16;

INLINE f16 read_f16(u64 bits) {
  u64 sign = (bits & 0x8000) << 48, rest = (bits & 0x7fff) << 42;
  if ((bits & 0x7c00) == 0x7c00) return read_f64(sign | 0x7ffull << 52 | rest);
  f64 size = bits & 0x7c00 ? read_f64(rest + (1008ull << 52)) : (int)(bits & 0x3ff) * 0x1p-24;
  return read_f64(sign | write_f64(size));
}

INLINE u64 write_f16(f16 value) {
  if (value != value) return 0x7fff;
  u64 sign = write_f64(value) >> 48 & 0x8000;
  int exponent = (int)(write_f64(value) >> 52 & 0x7ff) - 1023;
  if (exponent > 15) return sign | 0x7c00;
  if (exponent < -14) exponent = -14;
  u64 steps = __builtin_fabs(__builtin_rint(__builtin_ldexp(value, 10 - exponent)));
  return sign | (((u64)(exponent + 14) << 10) + steps);  // the leading bit, or a carry, adds to the exponent
}
