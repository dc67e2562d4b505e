// A screen's copy of the centres. docs/internals/gpu-search.md derives its bounds, and names their terms.

enum Precision { INTEGER, HALF, SINGLE };

// Lengths are in the screen's scaled units, under the metric's norm.
struct __align__(16) ProductTerms {
  float start;    // -h
  float divisor;  // w
  float step;     // the length that an integer of 1 stands for
  float square;   // of the rounded row's length
};

struct __align__(16) LengthTerms {
  float error;  // e
  float reach;  // the same, or infinity if the row was clamped
  float spread;
  float divisor;
};

constexpr int TERM_FLOATS = 8;
constexpr int CHUNK_WORDS = 4;   // a row is filled out with zeros to whole chunks,
constexpr int LAYER_WORDS = 16;  // and for tensor cores to whole layers

struct Rounded {
  u32* words;    // (slots, width): four bytes, two halves or one float in each
  float* terms;  // (slots, TERM_FLOATS): the two structs above
  float slack;   // gamma: the share of its terms that a bound may lose to arithmetic in single precision
  // The metric's, for one that has no product:
  const float* columns;
  float constants[4];
  int words_width;
};

struct __align__(16) Chunk {
  u32 words[CHUNK_WORDS];
};

__device__ inline const Chunk* chunks_of(const Rounded& rounded, i64 slot) {
  return (const Chunk*)(rounded.words + slot * rounded.words_width);
}

__device__ inline ProductTerms& product_terms(const Rounded& rounded, i64 slot) {
  return ((ProductTerms*)rounded.terms)[2 * slot];
}

__device__ inline LengthTerms& length_terms(const Rounded& rounded, i64 slot) {
  return ((LengthTerms*)rounded.terms)[2 * slot + 1];
}

// eta: the share of a square that a product's bound gives up, to part the errors of the two rows.
__device__ constexpr double shrink(Precision precision) { return precision == HALF ? 0x1p-9 : 0x1p-6; }
