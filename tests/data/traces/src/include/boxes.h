#pragma once
#include "knobs.cuh"
namespace demo {
template <int N> struct box {
  int value = N;
  bool operator<(const box& other) const { return value < other.value; }
  template <class T> T as() const { return T(value); }
};
template <int N> int sum() {
  if constexpr (N == 0) return 0;
  else return box<N>{}.template as<int>() + (box<N>{} < box<N>{}) + sum<N - 1>();
}
template <class F> int call(F f) { return f(1); }
} // namespace demo
