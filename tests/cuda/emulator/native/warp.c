// The instructions that the lanes of a warp run together. Each follows a `meet_warp`, and its group is the whole warp.

#include <math.h>

#include "machine.h"

#define FOR_MEMBERS(seat) FOR_SEATS(seat, group->seats)

static u32 lanes_of(u32 seats) {
  if (seats == 0 || seats == ~0u) return seats;
  u32 lanes = 0;
  FOR_SEATS(seat, seats) lanes |= 1u << lane_of(seat);
  return lanes;
}

INLINE void set_all_members(const Group* group, u64* result, u64 value) {
  for (u64 seat = 0; seat < WARP; seat++) result[seat] = (u64)group->seats >> seat & 1 ? value : result[seat];
}

INSTRUCTION(sync_warp) {}

// The one instruction here that waits for nobody.
INSTRUCTION(activemask) {
  u32 lanes = lanes_of(group->seats);
  SET_MEMBERS(OPERAND(0), i, lanes);
}

// ---- Shuffles. The operands are the result, whether the source lane was in range, the value, b and c. ----

INLINE u32 odd_parity(u32 lane) { return 0x96696996u >> lane & 1; }  // unlike the builtin, this makes vector code

#define SHUFFLE(MODE, SOURCE, IN_RANGE)                                                       \
  INSTRUCTION(shfl_##MODE) {                                                                  \
    u64 *result = OPERAND(0), *found = OPERAND(1), *values = OPERAND(2), *bs = OPERAND(3), *cs = OPERAND(4); \
    u32 sources[WARP], in_range[WARP], taken[WARP], read = 0, members = group->seats;         \
    for (int seat = 0; seat < WARP; seat++) {                                                 \
      int lane = seat % HALF * 2 + (seat / HALF ^ odd_parity(seat % HALF));                   \
      int b = bs[seat] & 31, segment = cs[seat] >> 8 & 31;                                    \
      int first = lane & segment, bound = first | (cs[seat] & 31 & ~segment), source = SOURCE; \
      in_range[seat] = IN_RANGE;                                                              \
      source = in_range[seat] ? source : lane;                                                \
      sources[seat] = odd_parity(source) * HALF + source / 2;                                 \
      read |= (members >> seat & 1) << sources[seat];                                         \
    }                                                                                         \
    if (read & ~members) fault(group, __builtin_ctz(members), "a shuffle reads a lane outside its mask"); \
    for (int seat = 0; seat < WARP; seat++) taken[seat] = values[sources[seat]];              \
    for (int seat = 0; seat < WARP; seat++) result[seat] = members >> seat & 1 ? taken[seat] : result[seat]; \
    for (int seat = 0; seat < WARP; seat++) found[seat] = members >> seat & 1 ? in_range[seat] : found[seat]; \
  }

SHUFFLE(up, lane - b, source >= bound)
SHUFFLE(down, lane + b, source <= bound)
SHUFFLE(bfly, lane ^ b, source <= bound)
SHUFFLE(idx, first | (b & ~segment), source <= bound)

// ---- Votes and reductions ----

#define VOTE(MODE, RESULT)                                                          \
  INSTRUCTION(vote_##MODE) {                                                        \
    const u64* predicate = OPERAND(1);                                              \
    u64 ayes = 0;                                                                   \
    for (u64 seat = 0; seat < WARP; seat++) ayes |= (predicate[seat] & 1) << seat;  \
    ayes &= group->seats;                                                           \
    set_all_members(group, OPERAND(0), RESULT);                                     \
  }

VOTE(all_pred, ayes == group->seats)
VOTE(any_pred, ayes != 0)
VOTE(uni_pred, ayes == 0 || ayes == group->seats)
VOTE(ballot_u32, lanes_of(ayes))

#define REDUCTION(NAME, T, COMBINED)                       \
  INSTRUCTION(redux_##NAME##_##T) {                        \
    const u64* values = OPERAND(1);                        \
    T a = values[__builtin_ctz(group->seats)];             \
    FOR_SEATS(seat, group->seats & (group->seats - 1)) {   \
      T b = values[seat];                                  \
      a = COMBINED;                                        \
    }                                                      \
    set_all_members(group, OPERAND(0), a);                 \
  }

#define ORDERED_REDUCTIONS(T) REDUCTION(add, T, a + b) REDUCTION(min, T, a < b ? a : b) REDUCTION(max, T, a > b ? a : b)

ORDERED_REDUCTIONS(u32) ORDERED_REDUCTIONS(s32)
REDUCTION(and, u32, a & b) REDUCTION(or, u32, a | b) REDUCTION(xor, u32, a ^ b)

#define MATCH(T)                                                                         \
  INSTRUCTION(match_any_##T) {                                                           \
    const u64* values = OPERAND(1);                                                      \
    u32 peers[WARP] = {0};                                                               \
    FOR_MEMBERS(seat) for (int other = 0; other < WARP; other++)                         \
      peers[seat] |= (u32)((T)values[other] == (T)values[seat]) << other;                \
    FOR_MEMBERS(seat) OPERAND(0)[seat] = lanes_of(peers[seat] & group->seats);           \
  }

MATCH(u32) MATCH(u64)

// ---- Tensor cores: D = A B + C, where A has 8 or 16 rows and B has 8 columns ----
//
// Lanes come in quads, and a register packs 2 halves or 4 bytes that are neighbours along the depth. Lane t of quad q
// holds pack t + 4i of column q of B, in its register i. It holds the same packs of rows q and q + 8 of A, which
// alternate in its registers, and columns 2t and 2t + 1 of those rows of C and D.

enum { QUAD = 4, TILE = 8, MOST_ROWS = 16, MOST_DEPTH = 32 };
enum Element { HALF_PRECISION, SIGNED_BYTE, UNSIGNED_BYTE };

INLINE f64 element(u64 pack, int position, enum Element kind) {
  if (kind == HALF_PRECISION) return read_f16(pack >> 16 * position);
  return kind == SIGNED_BYTE ? (s8)(pack >> 8 * position) : (u8)(pack >> 8 * position);
}

// Reads one register of every lane into eight rows of a matrix, from the column `first` on.
INLINE void unpack(const Group* group, const u64* packs, enum Element kind, f64 (*rows)[MOST_DEPTH], int first) {
  int packed = kind == HALF_PRECISION ? 2 : 4;
  for (int lane = 0; lane < WARP; lane++)
    for (int position = 0; position < packed; position++) {
      f64 value = element(packs[seat_of(lane)], position, kind);
      if (value != 0 && !(fabs(value) >= 0x1p-14 && fabs(value) < INFINITY))
        fault(group, seat_of(lane), "tensor cores were given a half that is neither zero nor normal");
      rows[lane / QUAD][first + lane % QUAD * packed + position] = value;
    }
}

// The operands are the registers of D, A, B and C. Integer sums are exact. Sums of halves are nearly as low as the
// screen's error bound allows, which is the worst case for a lower bound on a distance.
static void multiply(Instruction* instruction, Group* group, int rows, int depth, enum Element left, enum Element right) {
  if (group->seats != ~0u) fault(group, __builtin_ctz(group->seats), "tensor cores need a whole warp");
  int tiles = rows / TILE, span = left == HALF_PRECISION ? 2 * QUAD : 4 * QUAD, spans = depth / span;
  int first_a = 2 * tiles, first_b = first_a + tiles * spans, first_c = first_b + spans;
  f64 a[MOST_ROWS][MOST_DEPTH], b[TILE][MOST_DEPTH];
  for (int i = 0; i < tiles * spans; i++) unpack(group, OPERAND(first_a + i), left, a + i % tiles * TILE, i / tiles * span);
  for (int i = 0; i < spans; i++) unpack(group, OPERAND(first_b + i), right, b, i * span);

  f64 across[MOST_DEPTH][TILE];
  for (int k = 0; k < depth; k++)
    for (int column = 0; column < TILE; column++) across[k][column] = b[column][k];
  u64 results[4][WARP];
  for (int row = 0; row < rows; row++) {
    f64 sums[TILE] = {0}, magnitudes[TILE] = {0};
    for (int k = 0; k < depth; k++)
      _Pragma("omp simd") for (int column = 0; column < TILE; column++) {
        sums[column] += a[row][k] * across[k][column];
        magnitudes[column] += fabs(a[row][k] * across[k][column]);
      }
    for (int column = 0; column < TILE; column++) {
      int i = row / TILE * 2 + column % 2, seat = seat_of(row % TILE * QUAD + column / 2);
      u64 start = OPERAND(first_c + i)[seat];
      f64 error = (depth - 0.5) * 0x1p-22 * (magnitudes[column] + fabs(read_f32(start)));
      results[i][seat] = left == HALF_PRECISION ? write_f32(read_f32(start) + sums[column] - error)
                                                : write_s32(start + (s32)sums[column]);
    }
  }
  for (int i = 0; i < 2 * tiles; i++) memcpy(OPERAND(i), results[i], sizeof results[i]);
}

#define MMA(ROWS, DEPTH, TYPES, LEFT, RIGHT) \
  INSTRUCTION(mma_m##ROWS##n8k##DEPTH##_row_col_##TYPES) { multiply(instruction, group, ROWS, DEPTH, LEFT, RIGHT); }

#define INTEGER_MMA(ROWS, DEPTH)                                \
  MMA(ROWS, DEPTH, s32_s8_s8_s32, SIGNED_BYTE, SIGNED_BYTE)     \
  MMA(ROWS, DEPTH, s32_s8_u8_s32, SIGNED_BYTE, UNSIGNED_BYTE)   \
  MMA(ROWS, DEPTH, s32_u8_s8_s32, UNSIGNED_BYTE, SIGNED_BYTE)   \
  MMA(ROWS, DEPTH, s32_u8_u8_s32, UNSIGNED_BYTE, UNSIGNED_BYTE)

MMA(16, 8, f32_f16_f16_f32, HALF_PRECISION, HALF_PRECISION)
MMA(16, 16, f32_f16_f16_f32, HALF_PRECISION, HALF_PRECISION)
INTEGER_MMA(8, 16) INTEGER_MMA(16, 16) INTEGER_MMA(16, 32)
