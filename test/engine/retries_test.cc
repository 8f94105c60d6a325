#include <catch2/catch_test_macros.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

struct SearchCounter final : Observer {
  void phase_ended(Phase phase, const Pod& pod, bool /*succeeded*/) override {
    if (phase == Phase::kPreemption) searchers.push_back(pod.ref.name);
  }

  std::vector<std::string> searchers;
};

// Each node has a pod that anyone may evict and one that nobody may, so pods of 2 GPUs search in vain.
struct Stalemate {
  static constexpr int kKinds = 10;

  explicit Stalemate(absl::Duration ration) : world({}, {.observer = &counter, .search_ration = ration}) {
    world.engine.apply(
        Set<BudgetInfo>{{.ns = Name("default"), .name = Name("db"), .selector = selector("app=db")}});
    for (int i = 0; i < 50; ++i) {
      const std::string name = absl::StrCat("n", i);
      world.add(node(name, "cpu=100,gpu=2"), pod("free-" + name, "gpu=1").on(name),
                pod("kept-" + name, "gpu=1").label("app=db").on(name));
    }
    for (int i = 0; i < kKinds; ++i)
      world.add(pod(absl::StrCat("waiter-", i), absl::StrCat("gpu=2,cpu=", i + 1)).rank(10));
  }

  // Wakes every waiter, and helps none.
  void stir() {
    world.add(node(absl::StrCat("tiny-", ++stirs), "cpu=1"));
    world.wait(absl::Milliseconds(1));
  }
  void allow_evictions() {
    world.engine.apply(Set<BudgetInfo>{
        {.ns = Name("default"), .name = Name("db"), .selector = selector("app=db"), .allowed = 50}});
  }

  SearchCounter counter;
  World world;
  int stirs = 0;
};

constexpr absl::Duration kLessThanASearch = absl::Microseconds(100);

}  // namespace

TEST_CASE("without a ration, every change that could help is followed by a search") {
  Stalemate site(absl::InfiniteDuration());
  for (int i = 0; i < 20; ++i) site.stir();
  CHECK(site.counter.searchers.size() == size_t{20} * Stalemate::kKinds);
}

TEST_CASE("failed searches are rationed, go round all gangs, and stop when changes do") {
  Stalemate site(kLessThanASearch);
  site.world.run();
  REQUIRE(site.counter.searchers.size() == Stalemate::kKinds);

  site.counter.searchers.clear();
  for (int i = 0; i < 200; ++i) site.stir();
  CHECK(site.counter.searchers.size() < 200);
  for (int i = 0; i < Stalemate::kKinds; ++i)
    CHECK(std::ranges::count(site.counter.searchers, absl::StrCat("waiter-", i)) >= 2);

  site.world.wait(absl::Seconds(1));
  CHECK(site.world.engine.due() == absl::InfiniteFuture());
  CHECK(site.world.evicted.empty());
}

TEST_CASE("a search that was put off is made, and one that would succeed is not lost") {
  Stalemate site(kLessThanASearch);
  for (int i = 0; i < 5; ++i) site.stir();
  site.allow_evictions();
  site.world.wait(absl::Seconds(1));
  CHECK(site.world.evicted.size() == size_t{2} * Stalemate::kKinds);
  site.world.finish_evictions();
  site.world.run();
  CHECK(site.world.bound("waiter-") == Stalemate::kKinds);
}

TEST_CASE("a new kind of gang searches at once, however much others have wasted") {
  Stalemate site(kLessThanASearch);
  for (int i = 0; i < 5; ++i) site.stir();
  site.world.add(pod("small", "gpu=1").rank(5));
  site.world.run();
  CHECK(site.world.evicted.size() == 1);
}

TEST_CASE("a gang that has failed once goes before those that keep failing") {
  Stalemate site(kLessThanASearch);
  for (int i = 0; i < 200; ++i) site.stir();
  site.world.add(pod("urgent", "gpu=2").rank(20));
  site.world.run();
  site.counter.searchers.clear();
  site.allow_evictions();
  site.world.wait(absl::Seconds(1));
  REQUIRE(!site.counter.searchers.empty());
  CHECK(site.counter.searchers.front() == "urgent");
}

TEST_CASE("more like gangs than a cycle has turns come to rest") {
  Stalemate site(kLessThanASearch);
  site.world.add(pod("many", "gpu=2").rank(10).times(5000));
  site.stir();
  site.stir();
  site.world.wait(absl::Minutes(1));
  CHECK(site.world.engine.due() == absl::InfiniteFuture());
}

}  // namespace muster::testing
