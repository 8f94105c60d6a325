// What pods come to in a queue's books, where a share of a GPU counts for just what it is.
#pragma once

#include <concepts>
#include <string>

#include "framework/gpu_share.h"

namespace muster {

// An amount in a resource's usual unit, exact to a billionth of it.
class Exact {
 public:
  template <typename Whole>
  static constexpr bool kIsWhole = std::integral<Whole> || std::same_as<Whole, Int128>;

  Exact() = default;
  template <typename Whole>
    requires kIsWhole<Whole>
  Exact(Whole whole) : billionths_(Int128{whole} * kWholeGpu) {}
  static Exact billionths(Int128 count) {
    Exact amount;
    amount.billionths_ = count;
    return amount;
  }

  Int128 billionths() const { return billionths_; }
  // Rounded up, for a plugin that counts in whole units.
  operator Int128() const { return (billionths_ + (billionths_ > 0 ? kWholeGpu - 1 : 0)) / kWholeGpu; }
  explicit operator double() const { return to_double(billionths_) / kWholeGpu; }

  Exact& operator+=(Exact other) { return *this = billionths(billionths_ + other.billionths_); }
  Exact& operator-=(Exact other) { return *this = billionths(billionths_ - other.billionths_); }
  friend Exact operator*(Exact a, int times) { return billionths(a.billionths_ * times); }

 private:
  Int128 billionths_ = 0;
};

// These take whole numbers as they are, so that no operand is ever rounded.
template <typename A, typename B>
concept ExactOperands = (std::same_as<A, Exact> && (std::same_as<B, Exact> || Exact::kIsWhole<B>)) ||
                        (Exact::kIsWhole<A> && std::same_as<B, Exact>);

template <typename A, ExactOperands<A> B>
Exact operator+(A a, B b) {
  return Exact(a) += b;
}
template <typename A, ExactOperands<A> B>
Exact operator-(A a, B b) {
  return Exact(a) -= b;
}
template <ExactOperands<Exact> B>
bool operator==(Exact a, B b) {
  return a.billionths() == Exact(b).billionths();
}
template <ExactOperands<Exact> B>
std::strong_ordering operator<=>(Exact a, B b) {
  return a.billionths() <=> Exact(b).billionths();
}

using Load = Amounts<Exact>;

// One pod's requests and its share of GPUs, read as a Load is.
class PodLoad {
 public:
  class Iterator {
   public:
    Iterator(const PodLoad& load, size_t index) : load_(load), index_(index) {}

    std::pair<const Name&, Exact> operator*() const {
      if (index_ == load_.requests_.size()) return {kSharedGpu, Exact::billionths(load_.share_)};
      const auto& [resource, amount] = load_.requests_.begin()[static_cast<ptrdiff_t>(index_)];
      return {resource, amount};
    }
    void operator++() { ++index_; }
    bool operator==(const Iterator& other) const { return index_ == other.index_; }

   private:
    const PodLoad& load_;
    size_t index_;
  };

  PodLoad(const Resources& requests, int64_t share) : requests_(requests), share_(share) {}

  Exact operator[](const Name& resource) const {
    return share_ > 0 && resource == kSharedGpu ? Exact::billionths(share_) : Exact(requests_[resource]);
  }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, requests_.size() + (share_ > 0 ? 1 : 0)}; }

 private:
  const Resources& requests_;
  int64_t share_;  // In billionths of a GPU.
};

// Like that of a whole amount, or else a decimal such as `0.25`.
std::string format_amount(const Name& resource, Exact amount);
inline std::string format_amount(const Name& resource, std::integral auto amount) {
  return format_amount(resource, Int128{amount});
}

}  // namespace muster
