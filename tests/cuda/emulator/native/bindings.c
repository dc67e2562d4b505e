// C functions that stand in for those of CuPy's Cython bindings, and call Python. Unlike a ctypes callback, they let an
// exception through to the caller.
//
// Each takes 24 words, whatever the original took. That works because the bindings take only integers and
// pointers, which all travel alike, and `PyObject_CallFunction` reads only the words that its format names.

#include "machine.h"

// From Python's stable ABI, so that its headers need not be installed.
typedef struct PyObject PyObject;
PyObject* PyObject_CallFunction(PyObject* callable, const char* format, ...);
long long PyLong_AsLongLong(PyObject*);
double PyFloat_AsDouble(PyObject*);
void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
extern PyObject _Py_NoneStruct;

typedef struct {
  PyObject* function;
  char format[32];
  char returns;  // 'O' for an object, 'L' for an integer, 'f' for a float
  s64 on_error;  // the result that makes Cython look for an exception
} Binding;

// On x86-64 this comes back in the registers of an integer result and of a float result at once.
typedef struct {
  s64 integer;
  float real;
} Result;

enum { MOST_BINDINGS = 100 };
static Binding bindings[MOST_BINDINGS];
static int binding_count;
static bool closed;

static Result call(const Binding* binding, const s64* words) {
  if (closed) {
    Py_IncRef(&_Py_NoneStruct);
    return (Result){binding->returns == 'O' ? (s64)&_Py_NoneStruct : 0, 0};
  }
  PyObject* value = PyObject_CallFunction(binding->function, binding->format, words[0], words[1], words[2], words[3],
      words[4], words[5], words[6], words[7], words[8], words[9], words[10], words[11], words[12], words[13], words[14],
      words[15], words[16], words[17], words[18], words[19], words[20], words[21], words[22], words[23]);
  if (!value) return (Result){binding->on_error, binding->on_error};
  if (binding->returns == 'O') return (Result){(s64)value, 0};
  Result result = binding->returns == 'f' ? (Result){0, PyFloat_AsDouble(value)} : (Result){PyLong_AsLongLong(value), 0};
  Py_DecRef(value);
  return result;
}

#define WORDS(TYPE)                                                                                               \
  TYPE a, TYPE b, TYPE c, TYPE d, TYPE e, TYPE f, TYPE g, TYPE h, TYPE i, TYPE j, TYPE k, TYPE l, TYPE m, TYPE n, \
      TYPE o, TYPE p, TYPE q, TYPE r, TYPE s, TYPE t, TYPE u, TYPE v, TYPE w, TYPE x
#define TEN(X, T) X(T, 0) X(T, 1) X(T, 2) X(T, 3) X(T, 4) X(T, 5) X(T, 6) X(T, 7) X(T, 8) X(T, 9)
#define HUNDRED(X) TEN(X, 0) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5) TEN(X, 6) TEN(X, 7) TEN(X, 8) TEN(X, 9)

#define DEFINE_ENTRY(TENS, ONES) \
  static Result entry_##TENS##ONES(WORDS(s64)) { return call(bindings + 10 * TENS + ONES, (s64[]){WORDS()}); }
#define LIST_ENTRY(TENS, ONES) entry_##TENS##ONES,

HUNDRED(DEFINE_ENTRY)
static Result (*const ENTRIES[MOST_BINDINGS])(WORDS(s64)) = {HUNDRED(LIST_ENTRY)};

// Returns a C function that calls `function`, or null if there are no more.
EXPORT void* bind_function(PyObject* function, const char* format, char returns, s64 on_error) {
  if (binding_count == MOST_BINDINGS) return NULL;
  Py_IncRef(function);
  bindings[binding_count] = (Binding){function, "", returns, on_error};
  strncpy(bindings[binding_count].format, format, sizeof bindings->format - 1);
  return ENTRIES[binding_count++];
}

// From now on the functions do nothing. CuPy frees memory while Python is taking its modules apart.
EXPORT void close_bindings(void) { closed = true; }
