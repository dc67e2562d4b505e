// The instructions that each thread runs on its own registers, as tables of C expressions in the inputs a, b, c and d.
//
// The PTX instruction `mul.wide.s32` is `mul_wide_s32` here. instructions.py says how a name is spelled.

#include <fenv.h>
#include <tgmath.h>

#include "machine.h"

// The result's type is R, and the inputs' types are A, B and C. The input d is always a u32. An input that the
// instruction lacks is register 0, and the compiler drops it.
#define TYPED(NAME, R, A, B, C, EXPRESSION)                                                      \
  INLINE u64 NAME##_once(A a, B b, C c, u32 d) { return write_##R(EXPRESSION); }                 \
  INSTRUCTION(NAME) {                                                                            \
    const u64 *a = OPERAND(1), *b = OPERAND(2), *c = OPERAND(3), *d = OPERAND(4);                \
    SET_MEMBERS(OPERAND(0), i, NAME##_once(read_##A(a[i]), read_##B(b[i]), read_##C(c[i]), d[i])); \
  }

#define SAME(NAME, T, EXPRESSION) TYPED(NAME##_##T, T, T, T, T, EXPRESSION)
#define TEST(NAME, T, EXPRESSION) TYPED(NAME##_##T, pred, T, T, T, EXPRESSION)
#define BITS(T) (8 * (u32)sizeof(T))

// ---- Moves. A move also converts between integers, since it extends its result. ----

SAME(mov, u8, a) SAME(mov, u16, a) SAME(mov, u32, a) SAME(mov, u64, a)
SAME(mov, s8, a) SAME(mov, s16, a) SAME(mov, s32, a) SAME(mov, s64, a) SAME(mov, pred, a)
TYPED(selp, u64, u64, u64, pred, c ? a : b)

#define PACK(T) TYPED(pack_##T, u64, T, T, T, a | (u64)b << BITS(T))

PACK(u8) PACK(u16) PACK(u32)

// ---- Integers ----

#define COMPARISONS(T)                                                           \
  TEST(setp_eq, T, a == b) TEST(setp_lt, T, a < b) TEST(setp_le, T, a <= b)      \
  TEST(setp_ne, T, (a < b) | (a > b)) TEST(setp_gt, T, a > b) TEST(setp_ge, T, a >= b)

// These are worked out for members only. The hardware's quotient by zero means nothing, so it is a fault here.
#define DIVISION(NAME, T, EXPRESSION)                                                \
  INSTRUCTION(NAME##_##T) {                                                          \
    u64 *result = OPERAND(0), *dividends = OPERAND(1), *divisors = OPERAND(2);       \
    FOR_SEATS(i, group->seats >> group->first_seat) {                                \
      T a = dividends[i], b = divisors[i];                                           \
      if (!b) fault(group, group->first_seat + i, "integer division by zero");       \
      bool may_overflow = (T)-1 < 0 && b == (T)-1;                                   \
      result[i] = write_##T(EXPRESSION);                                             \
    }                                                                                \
  }

#define INTEGERS(T, WIDE)                                                                              \
  COMPARISONS(T)                                                                                       \
  SAME(add, T, a + b) SAME(sub, T, a - b) SAME(min, T, a < b ? a : b) SAME(max, T, a > b ? a : b)      \
  SAME(mul_lo, T, a * b) SAME(mad_lo, T, a * b + c)                                                    \
  SAME(mul_hi, T, (WIDE)a * b >> BITS(T)) SAME(mad_hi, T, ((WIDE)a * b >> BITS(T)) + c)                \
  DIVISION(div, T, may_overflow ? -a : a / b) DIVISION(rem, T, may_overflow ? 0 : a % b)

#define WIDENING(T, WIDE) \
  TYPED(mul_wide_##T, WIDE, T, T, T, (WIDE)a * b) TYPED(mad_wide_##T, WIDE, T, T, WIDE, (WIDE)a * b + c)

#define SIGNED(T)                                 \
  SAME(neg, T, -a) SAME(abs, T, a < 0 ? -a : a)   \
  TYPED(shr_##T, T, T, u32, T, a >> (b < BITS(T) ? b : BITS(T) - 1))

#define LOGIC(T) SAME(and, T, a & b) SAME(or, T, a | b) SAME(xor, T, a ^ b) SAME(not, T, ~a)

#define UNSIGNED(T)                                        \
  LOGIC(T)                                                 \
  TYPED(shl_##T, T, T, u32, T, b < BITS(T) ? a << b : 0)   \
  TYPED(shr_##T, T, T, u32, T, b < BITS(T) ? a >> b : 0)

// The input c is the carry, or the borrow, from the instruction before.
#define CARRYING(T)                                                      \
  SAME(addc, T, a + b + c) SAME(carry_addc, T, (T)(a + b) < a || (T)(a + b + c) < c) \
  SAME(subc, T, a - b - c) SAME(carry_subc, T, a < b || (T)(a - b) < c)

INTEGERS(u16, u32) INTEGERS(u32, u64) INTEGERS(u64, unsigned __int128)
INTEGERS(s16, s32) INTEGERS(s32, s64) INTEGERS(s64, __int128)
WIDENING(u16, u32) WIDENING(u32, u64) WIDENING(s16, s32) WIDENING(s32, s64)
SIGNED(s16) SIGNED(s32) SIGNED(s64)
UNSIGNED(u16) UNSIGNED(u32) UNSIGNED(u64) LOGIC(pred)
CARRYING(u32) CARRYING(u64)

// ---- Bits and bytes ----

INLINE u64 low_bits(u32 count) { return count < 64 ? ~(~0ull << count) : ~0ull; }
INLINE u32 bit_length(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }

INLINE u64 bits_reversed(u64 value) {
  value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
  value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
  return __builtin_bswap64((value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f));
}

INLINE u64 with_field(u64 field, u64 value, u8 start, u8 length) {
  return start < 64 ? value ^ ((value ^ field << start) & low_bits(length) << start) : value;
}

INLINE s64 signed_field(s64 value, u8 start, u8 length) {
  value >>= start < 64 ? start : 63;
  return length == 0 ? 0 : length < 64 ? value << (64 - length) >> (64 - length) : value;
}

// Each four bits of `selectors` pick a byte, or with their top bit set, its sign.
INLINE u32 picked_bytes(u64 bytes, u32 selectors) {
  u32 result = 0;
  for (int k = 0; k < 4; k++, selectors >>= 4) {
    s8 byte = bytes >> 8 * (selectors & 7);
    result |= (u32)(u8)(selectors & 8 ? byte >> 7 : byte) << 8 * k;
  }
  return result;
}

INLINE u32 by_truth_table(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; row++)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

#define FIELDS(T, SIGNED_T)                                                                \
  SAME(popc, T, __builtin_popcountll(a)) SAME(clz, T, BITS(T) - bit_length(a))             \
  SAME(brev, T, bits_reversed(a) >> (64 - BITS(T)))                                        \
  TYPED(bfind_##T, u32, T, T, T, bit_length(a) - 1)                                        \
  TYPED(bfind_shiftamt_##T, u32, T, T, T, a ? BITS(T) - bit_length(a) : ~0u)               \
  TYPED(bfi_##T, T, T, T, u32, with_field(a, b, c, d))                                     \
  TYPED(bfe_##T, T, T, u8, u8, b < BITS(T) ? a >> b & low_bits(c) : 0)                     \
  TYPED(bfe_##SIGNED_T, SIGNED_T, SIGNED_T, u8, u8, signed_field(a, b, c))

FIELDS(u32, s32) FIELDS(u64, s64)
SAME(prmt, u32, picked_bytes((u64)b << 32 | a, c))
SAME(lop3, u32, by_truth_table(a, b, c, d))
SAME(shf_l_wrap, u32, ((u64)b << 32 | a) << c % 32 >> 32)
SAME(shf_r_wrap, u32, ((u64)b << 32 | a) >> c % 32)
SAME(shf_l_clamp, u32, ((u64)b << 32 | a) << (c < 32 ? c : 32) >> 32)
SAME(shf_r_clamp, u32, ((u64)b << 32 | a) >> (c < 32 ? c : 32))

#define BYTE_PRODUCT(A, B, k) (A)(a >> 8 * k) * (B)(b >> 8 * k)
#define DOT_PRODUCT(NAME, A, B) \
  TYPED(NAME, u32, u32, u32, u32, c + BYTE_PRODUCT(A, B, 0) + BYTE_PRODUCT(A, B, 1) + BYTE_PRODUCT(A, B, 2) + BYTE_PRODUCT(A, B, 3))

DOT_PRODUCT(dp4a_s32_s32, s8, s8) DOT_PRODUCT(dp4a_s32_u32, s8, u8)
DOT_PRODUCT(dp4a_u32_s32, u8, s8) DOT_PRODUCT(dp4a_u32_u32, u8, u8)

// ---- Floating point. Where the hardware approximates, the result here is correctly rounded or nearly so. ----

// A NaN loses to a number, and -0 is less than +0.
#define LESSER(T) (a == b ? read_##T(write_##T(a) | write_##T(b)) : (a < b) | (b != b) ? a : b)
#define GREATER(T) (a == b ? read_##T(write_##T(a) & write_##T(b)) : (a > b) | (b != b) ? a : b)

#define FLOATS(T)                                                                                       \
  COMPARISONS(T)                                                                                        \
  TEST(setp_equ, T, !((a < b) | (a > b))) TEST(setp_ltu, T, !(a >= b)) TEST(setp_leu, T, !(a > b))      \
  TEST(setp_neu, T, a != b) TEST(setp_gtu, T, !(a <= b)) TEST(setp_geu, T, !(a < b))                    \
  TEST(setp_num, T, (a == a) & (b == b)) TEST(setp_nan, T, (a != a) | (b != b))                         \
  SAME(add, T, a + b) SAME(sub, T, a - b) SAME(mul, T, a * b) SAME(div, T, a / b)                       \
  SAME(neg, T, -a) SAME(abs, T, fabs(a))                                                                \
  SAME(min, T, LESSER(T)) SAME(max, T, GREATER(T))                                                      \
  SAME(sqrt, T, sqrt(a)) SAME(rcp, T, 1 / a) SAME(rsqrt, T, 1 / sqrt(a))

#define SINGLE_ONLY(T) \
  SAME(ex2, T, exp2(a)) SAME(lg2, T, log2(a)) SAME(sin, T, sin(a)) SAME(cos, T, cos(a)) SAME(tanh, T, tanh(a))

#define CLASSES(T)                                                             \
  SAME(copysign, T, copysign(b, a))                                            \
  TEST(testp_finite, T, fabs(a) < INFINITY) TEST(testp_infinite, T, fabs(a) == INFINITY) \
  TEST(testp_number, T, a == a) TEST(testp_notanumber, T, a != a)

FLOATS(f32) FLOATS(ftz32) FLOATS(f64) SINGLE_ONLY(f32) SINGLE_ONLY(ftz32) CLASSES(f32) CLASSES(f64)
SAME(fma, f32, fma(a, b, c)) SAME(fma, ftz32, fma(a, b, c)) SAME(uncounted_fma, f64, fma(a, b, c))

EXPORT u64 float64_fmas = 0;  // that all threads have run

INSTRUCTION(fma_f64) {
  float64_fmas += __builtin_popcount(group->seats);
  ptx_uncounted_fma_f64(instruction, group);
}

// Sets the rounding of the instructions that follow. Its operand is a plain integer: an index of ROUNDINGS in
// instructions.py.
INSTRUCTION(set_rounding) {
  static const int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  fesetround(MODES[instruction->operands[0]]);
}

// ---- Conversions. Every float is widened to float64 first, and every integer to 64 bits. ----

#define CONVERSION(R, A) TYPED(cvt_##R##_##A, R, A, A, A, a)
#define FLOAT_CONVERSIONS(T) CONVERSION(T, s64) CONVERSION(T, u64) CONVERSION(T, f64)

FLOAT_CONVERSIONS(f16) FLOAT_CONVERSIONS(f32) FLOAT_CONVERSIONS(ftz32) FLOAT_CONVERSIONS(f64)
CONVERSION(f64, f16) CONVERSION(f64, f32) CONVERSION(f64, ftz32)
SAME(rni, f64, rint(a)) SAME(rzi, f64, trunc(a)) SAME(rmi, f64, floor(a)) SAME(rpi, f64, ceil(a))
SAME(sat, f64, a > 1 ? 1 : a > 0 ? a : 0)

// The result is clamped to its type. A NaN gives b.
#define TO_INTEGER(R, LEAST, MOST) \
  TYPED(cvt_##R##_f64, R, f64, R, R, a != a ? b : a <= (f64)LEAST ? LEAST : a >= (f64)MOST ? MOST : (R)a)

TO_INTEGER(u8, 0, UINT8_MAX) TO_INTEGER(u16, 0, UINT16_MAX) TO_INTEGER(u32, 0, UINT32_MAX) TO_INTEGER(u64, 0, UINT64_MAX)
TO_INTEGER(s8, INT8_MIN, INT8_MAX) TO_INTEGER(s16, INT16_MIN, INT16_MAX)
TO_INTEGER(s32, INT32_MIN, INT32_MAX) TO_INTEGER(s64, INT64_MIN, INT64_MAX)
