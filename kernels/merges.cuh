// A batch of merges.

struct Merges {
  int* kept;
  int* gone;
  double* height;
  int kept_width;  // how many there are
};
