#pragma once
#include <cstddef>
#include <type_traits>
#include <utility>

namespace demo {

template <class... Ts> struct tuple;

template <class T> inline constexpr bool is_tuple = false;
template <class... Ts> inline constexpr bool is_tuple<tuple<Ts...>> = true;

// A type is tuple-like if it has `size` and a member template `get<I>()`.
template <std::size_t I, class Other> struct element {
  using type = decltype(std::declval<const Other&>().template get<I>());
};
template <class T, std::size_t I, class Other>
struct accepts_element : std::is_convertible<typename element<I, Other>::type, T> {};

template <std::size_t I, class T> struct leaf { T value; };

template <std::size_t I, class T> __host__ __device__ const T& value_of(const leaf<I, T>& one) {
  return one.value;
}

template <class Indices, class... Ts> struct leaves;
template <std::size_t... Is, class... Ts>
struct leaves<std::index_sequence<Is...>, Ts...> : leaf<Is, Ts>... {
  __host__ __device__ leaves(const Ts&... values) : leaf<Is, Ts>{values}... {}

  template <class Other> __host__ __device__ static leaves from(const Other& other) {
    return leaves(other.template get<Is>()...);
  }

  template <class Other>
  static auto accepts() -> std::bool_constant<(accepts_element<Ts, Is, Other>::value && ...)>;
};

template <class... Ts> struct tuple {
  static constexpr std::size_t size = sizeof...(Ts);
  using storage = leaves<std::index_sequence_for<Ts...>, Ts...>;
  storage values;

  __host__ __device__ tuple(const Ts&... values) : values(values...) {}

  // The converting constructor takes another tuple.
  template <class... Us, std::enable_if_t<(std::is_convertible_v<const Us&, Ts> && ...), int> = 0>
  __host__ __device__ tuple(const tuple<Us...>& other) : values(storage::from(other)) {}

  // The tuple-like constructor takes anything with the same interface, which every tuple has too.
  template <class Other> struct tuple_like_constructor : decltype(storage::template accepts<Other>()) {};

  template <class Other,
#ifdef EXIT_EARLY
            std::enable_if_t<!is_tuple<Other>, int> = 0,
#endif
            std::enable_if_t<Other::size == size, int> = 0,
            std::enable_if_t<tuple_like_constructor<Other>::value, int> = 0>
  __host__ __device__ tuple(const Other& other) : values(storage::from(other)) {}

  template <std::size_t I> __host__ __device__ const auto& get() const { return value_of<I>(values); }
};

} // namespace demo
