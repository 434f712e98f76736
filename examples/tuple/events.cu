// Forty kinds of event, and an overload of `handle` for each. Every call tries all forty.
#include "tuple.cuh"

template <int Kind> struct tag {};
template <int Kind> using event = demo::tuple<int, float, double, tag<Kind>>;

template <int Kind> struct handler {
  __device__ static int handle(const event<Kind>& it) { return it.template get<0>() + Kind; }
};

template <int... Kinds> struct handlers : handler<Kinds>... {
  using handler<Kinds>::handle...;

  __device__ static int handle_all(int x) { return (handle(event<Kinds>(x, 1.0f, 2.0, {})) + ...); }
};

template <int... Kinds> __device__ int dispatch(int x, std::integer_sequence<int, Kinds...>) {
  return handlers<Kinds...>::handle_all(x);
}

__global__ void run(int* out) { *out = dispatch(*out, std::make_integer_sequence<int, 40>{}); }

// With and without EXIT_EARLY, the same conversions are allowed.
struct point {
  static constexpr std::size_t size = 2;
  float x, y;
  template <std::size_t I> __host__ __device__ float get() const { return I == 0 ? x : y; }
};
static_assert(std::is_convertible_v<point, demo::tuple<double, double>>);
static_assert(std::is_convertible_v<demo::tuple<int, float>, demo::tuple<long, double>>);
static_assert(!std::is_convertible_v<event<0>, event<1>>);
