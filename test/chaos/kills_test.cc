// Kills muster in the middle of binding and preempting, behind a bad network, and restarts the API server.

#include <cstdlib>
#include <format>
#include <iostream>

#include "test/chaos/rough_proxy.h"
#include "test/chaos/witness.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr int kNodeCount = 6;
constexpr int kGpusOfNode = 8;
constexpr int kMembers = 16;
constexpr int kGangsThatFit = kNodeCount * kGpusOfNode / kMembers;
constexpr int kKillsPerRound = 10;

class Siege : public Scenario {
 public:
  Siege() {
    api.create_all(nodes(kNodeCount, {.name = "gpu", .gpus = kGpusOfNode}));
    for (int rank = 0; rank < kKillsPerRound; ++rank) add_priority_class(std::format("rank-{}", rank), rank);
  }
  Siege(const Siege&) = delete;
  ~Siege() { kill_all(); }

  // Each gang outranks all before it, and so has to evict one once the cluster is full.
  void play_round() {
    proxy.rough = true;
    for (int rank = 0; rank < kKillsPerRound; ++rank) {
      api.create_all(
          gang(kMembers, {.name = std::format("gang{}", rank),
                          .gpus = 1,
                          .extra = std::format(R"({{"spec": {{"priorityClassName": "rank-{}"}}}})", rank)}));
      kill_after_moves(1 + static_cast<int>(random_() % (kMembers - 2)), rank == kKillsPerRound / 2);
    }
    proxy.rough = false;
    start_behind_proxy();
    await("the gangs of the highest priorities to run, and no part of another", [&] {
      const std::map<std::string, int> running = members_bound();
      return std::ssize(running) == kGangsThatFit &&
             running.contains(std::format("gang{}", kKillsPerRound - 1)) &&
             std::ranges::all_of(running, [](const auto& one) { return one.second == kMembers; });
    });
    kill_all();
    CHECK(witness.overfull_nodes().empty());
    api.remove_now("/api/v1/namespaces/default/pods");
    await("the pods to go", [&] { return api.list("/api/v1/pods").empty(); });
  }

  RoughProxy proxy{cluster};
  Witness witness{cluster, kGpusOfNode};
  int while_binding = 0;
  int while_evicting = 0;
  int left_gang_in_part = 0;

 private:
  void start_behind_proxy() { start({.kubeconfig = proxy.kubeconfig(), .wait_until_ready = false}); }

  void kill_after_moves(int count, bool restarts_server) {
    const int before = witness.moves();
    start_behind_proxy();
    if (restarts_server) {
      REQUIRE(witness.await_moves(before + 1));
      cluster.restart_apiserver();
    }
    REQUIRE(witness.await_moves(before + count));
    kill_all();
    proxy.forget_clients();
    ++(witness.last_move_was_eviction() ? while_evicting : while_binding);
    if (std::ranges::any_of(members_bound(), [](const auto& one) { return one.second < kMembers; }))
      ++left_gang_in_part;
  }

  std::map<std::string, int> members_bound() {
    std::map<std::string, int> by_gang;
    for (const PodState& pod : find_pods(api).all) {
      if (!pod.node.empty()) ++by_gang[pod.gang];
    }
    return by_gang;
  }

  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp)
};

}  // namespace

TEST_CASE_METHOD(Siege, "SIGKILLs leave no overfull node and no gang in part") {
  const char* wanted = std::getenv("MUSTER_KILLS");
  const int kills = wanted != nullptr ? std::stoi(wanted) : kKillsPerRound;
  while (while_binding + while_evicting < kills) play_round();
  std::cout << std::format(
      "{} kills while binding and {} while evicting; {} left a gang in part for the next "
      "leader. The proxy cut {} connections and stalled {}.\n",
      while_binding, while_evicting, left_gang_in_part, proxy.cuts.load(), proxy.stalls.load());
  CHECK(left_gang_in_part > 0);
}

}  // namespace muster::launcher
