// An interned string: equal texts share one copy, so comparing and hashing cost a pointer. The copy
// is freed with its last Name, so the names of pods long gone hold no memory. Safe on any thread.
#pragma once

#include <atomic>
#include <compare>
#include <string>
#include <string_view>
#include <utility>

namespace muster {

class Name {
 public:
  Name() = default;
  explicit Name(std::string_view text);
  Name(const Name& other) : entry_(other.entry_) {
    if (entry_ != nullptr) entry_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Name(Name&& other) noexcept : entry_(std::exchange(other.entry_, nullptr)) {}
  Name& operator=(Name other) noexcept {
    std::swap(entry_, other.entry_);
    return *this;
  }
  ~Name() {
    if (entry_ != nullptr) release();
  }

  bool empty() const { return entry_ == nullptr; }
  // Never null, since abseil hands it to memcpy.
  std::string_view text() const { return empty() ? "" : std::string_view(entry_->text); }
  std::string str() const { return std::string(text()); }

  friend bool operator==(const Name& a, const Name& b) { return a.entry_ == b.entry_; }
  // By text, so that no order depends on addresses.
  friend std::strong_ordering operator<=>(const Name& a, const Name& b) {
    return a == b ? std::strong_ordering::equal : a.text() <=> b.text();
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Name& name) {
    return Hash::combine(std::move(hash), static_cast<const void*>(name.entry_));
  }
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Name& name) {
    sink.Append(name.text());
  }

 private:
  struct Entry {
    std::atomic<long> references;
    std::string text;
  };
  struct Table;

  static Table& table();
  void release();

  Entry* entry_ = nullptr;  // Null for the empty text.
};

}  // namespace muster
