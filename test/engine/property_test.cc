#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/transaction.h"
#include "test/engine/random_objects.h"
#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Catch::Matchers::Equals;

// What the API server holds, and the Changes that say so.
class Model {
 public:
  Change mutate(RandomObjects& random, std::map<std::string, PodInfo>& pods) {
    const int kind = random.below(20);
    if (kind < 13) {
      const PodInfo pod = random.any_pod();
      return mutate(random, pods, pod.ref.uid, pod);
    }
    if (kind < 18) return mutate_named(random, nodes_, random.any_node());
    if (kind < 19) return mutate_named(random, namespaces_, random.any_namespace());
    return mutate_named(random, classes_, random.any_runtime_class());
  }

  void load(auto& target, const std::map<std::string, PodInfo>& pods) const {
    target.apply(list(namespaces_));
    target.apply(list(classes_));
    target.apply(list(nodes_));
    target.apply(list(pods));
  }

 private:
  template <typename Info>
  static Replace<Info> list(const std::map<std::string, Info>& objects) {
    Replace<Info> change;
    for (const auto& [key, info] : objects) change.all.push_back(info);
    return change;
  }

  template <typename Info>
  static Change mutate_named(RandomObjects& random, std::map<std::string, Info>& objects, const Info& info) {
    return mutate(random, objects, info.name.str(), info);
  }

  // One time in ten the watch missed the change, and a relist brings it.
  template <typename Info>
  static Change mutate(RandomObjects& random, std::map<std::string, Info>& objects, const std::string& key,
                       const Info& info) {
    const bool removed = random.one_in(4);
    if (removed) {
      objects.erase(key);
    } else {
      objects[key] = info;
    }
    if (random.one_in(10)) return list(objects);
    return removed ? Change(Remove<Info>{info}) : Change(Set<Info>{info});
  }

  std::map<std::string, NodeInfo> nodes_;
  std::map<std::string, NamespaceInfo> namespaces_;
  std::map<std::string, RuntimeClassInfo> classes_;
};

using Facts = std::map<std::string, std::string>;

template <typename Amount>
std::string describe(const Amounts<Amount>& usage) {
  std::string text;
  for (const auto& [resource, amount] : usage)
    absl::StrAppend(&text, resource, "=", format_amount(resource, amount), " ");
  return text;
}

std::string describe(const std::vector<Pod*>& pods) {
  std::set<std::string> uids;
  for (const Pod* pod : pods) uids.insert(pod->ref.uid);
  std::string text;
  for (const std::string& uid : uids) absl::StrAppend(&text, uid, " ");
  return text;
}

// Everything that is kept incrementally, by name rather than by id or address.
Facts facts_of(const Cluster& cluster, NodeChooser& chooser) {
  const NodeTable& nodes = cluster.nodes();
  Facts facts{
      {"totals", absl::StrCat(nodes.count(), " ", nodes.any_soft_taint(), " ", describe(nodes.capacity()))}};
  for (NodeId id = 0; id < nodes.slots(); ++id) {
    const Node& node = nodes[id];
    if (node.name.empty()) continue;
    facts["node " + node.name.str()] =
        absl::StrCat(node.exists, " ", node.shard, " ", describe(node.pods), describe(node.requested),
                     describe(node.scoring_requested));
  }
  for (const auto& [name, queue] : cluster.queues()) {
    facts["queue " + name.str()] =
        absl::StrCat(queue->declared, " ", queue->pods, " ", describe(queue->used));
  }
  for (const auto& [uid, pod] : cluster.pods()) {
    std::string& fact = facts["pod " + uid];
    fact = absl::StrCat(pod->queue != nullptr ? pod->queue->name : Name(), " ",
                        pod->reservation.annotations.size());
    if (pod->gang != nullptr) absl::StrAppend(&fact, " with ", describe(pod->gang->members));
    if (!pod->waiting()) continue;
    Topics read;
    const Member member{pod.get(), chooser.shard_for(*pod, read)};
    const Node* best = chooser.choose(member, std::nullopt, read);
    absl::StrAppend(&fact, member.shard, " best ", best != nullptr ? best->name : Name(), " ",
                    chooser.explain(member));
    const Ranking& ranking = chooser.ranking(member);
    for (const Node* node : nodes.by_name())
      absl::StrAppend(&fact, " ", ranking.score(node->id), "/", ranking.could_fit(node->id));
  }
  return facts;
}

std::string first_difference(const Facts& a, const Facts& b) {
  const auto [left, right] = std::ranges::mismatch(a, b);
  auto show = [](auto at, auto end) {
    return at == end ? "nothing" : absl::StrCat(at->first, ": ", at->second);
  };
  return left == a.end() && right == b.end() ? ""
                                             : absl::StrCat(show(left, a.end()), "\n", show(right, b.end()));
}

// A Cluster and the caches over it that have seen every change.
struct Incremental {
  explicit Incremental(unsigned seed) : random(seed) { model.load(cluster, pods); }

  void reconfigure() {
    config = random.any_config();
    chooser.reset();
    profiles = make_profiles(config);
    cluster.set_policy(policy_of(config, {kScheduler}));
    chooser.emplace(cluster, profiles);
  }

  // On any node, fitting or not.
  void place_some(Transaction& transaction) {
    for (int tries = 0; tries < 6 && cluster.nodes().count() > 0; ++tries) {
      Pod* pod = cluster.find_pod(random.pick("p", 40));
      Node& node = *cluster.nodes().by_name()[random.below(cluster.nodes().count())];
      if (pod != nullptr && pod->waiting()) transaction.place(*pod, node, {{{"seat", "1"}}});
    }
  }

  Facts rebuilt() const {
    std::map<std::string, PodInfo> settled = pods;
    for (const auto& [uid, pod] : cluster.pods()) {
      if (pod->planned()) settled.at(uid).bound_node = pod->node->name;
    }
    Cluster fresh(policy_of(config, {kScheduler}));
    model.load(fresh, settled);
    for (const auto& [uid, pod] : cluster.pods()) {
      if (pod->node != nullptr) fresh.find_pod(uid)->reservation = pod->reservation;
    }
    NodeChooser fresh_chooser(fresh, profiles);
    return facts_of(fresh, fresh_chooser);
  }

  RandomObjects random;
  Model model;
  std::map<std::string, PodInfo> pods;
  Config config;
  Profiles profiles = make_profiles(config);
  Cluster cluster{policy_of(config, {kScheduler})};
  std::optional<NodeChooser> chooser{std::in_place, cluster, profiles};
};

}  // namespace

TEST_CASE("after any changes, the kept state and its cached verdicts equal ones rebuilt from scratch") {
  const unsigned seed = GENERATE(Catch::Generators::range(1U, 21U));
  Incremental kept(seed);
  for (int step = 0; step < 150; ++step) {
    // Now and then a burst long enough that the journal forgets where a ranking left off.
    for (int changes = kept.random.one_in(30) ? 300 : 1 + kept.random.below(4); changes > 0; --changes) {
      kept.cluster.apply(kept.model.mutate(kept.random, kept.pods));
    }
    if (kept.random.one_in(25)) kept.reconfigure();
    if (kept.random.one_in(6)) {
      Transaction transaction(kept.cluster);
      kept.place_some(transaction);
      transaction.commit();
    }
    if (Pod* pod = kept.cluster.find_pod(kept.random.pick("p", 40)); pod != nullptr && pod->planned())
      kept.cluster.release(*pod);
    INFO("seed " << seed << ", step " << step);
    REQUIRE_THAT(first_difference(facts_of(kept.cluster, *kept.chooser), kept.rebuilt()), Equals(""));
  }
}

TEST_CASE("an abandoned Transaction leaves no trace") {
  const unsigned seed = GENERATE(Catch::Generators::range(1U, 11U));
  Incremental kept(seed);
  kept.reconfigure();
  size_t placed = 0;
  for (int step = 0; step < 60; ++step) {
    for (int changes = 0; changes < 5; ++changes)
      kept.cluster.apply(kept.model.mutate(kept.random, kept.pods));
    Topics watched;
    for (const auto& [name, queue] : kept.cluster.queues()) watched.add(queue->changed);
    kept.cluster.take_news();
    const Facts before = facts_of(kept.cluster, *kept.chooser);
    INFO("seed " << seed << ", step " << step);
    {
      Transaction transaction(kept.cluster);
      kept.place_some(transaction);
      placed += transaction.placed().size();
      // Reading the facts also fills the caches with the tentative state.
      REQUIRE((facts_of(kept.cluster, *kept.chooser) == before) == transaction.placed().empty());
    }
    REQUIRE_THAT(first_difference(facts_of(kept.cluster, *kept.chooser), before), Equals(""));
    REQUIRE_FALSE(kept.cluster.has_news());
  }
  CHECK(placed > 0);
}

namespace {

// Counts the pods that it saw bound and evicted.
void play_at_random(unsigned seed, size_t& bound, size_t& evicted) {
  RandomObjects random(seed);
  Model model;
  Config config = random.any_config();
  World world(config);
  model.load(world.engine, world.pods);
  for (int step = 0; step < 250; ++step) {
    world.engine.apply(model.mutate(random, world.pods));
    if (random.one_in(50)) world.configure(config = random.any_config());
    INFO("seed " << seed << ", step " << step);
    std::vector<std::string> started = world.run();
    for (int round = 0; !world.evicted.empty(); ++round) {
      REQUIRE(round < 20);
      REQUIRE_FALSE(world.engine.cluster().nominated().empty());
      evicted += world.evicted.size();
      world.finish_evictions();
      world.evicted.clear();
      started.append_range(world.run());
    }
    REQUIRE(world.engine.cluster().nominated().empty());
    for (const std::string& uid : started) {
      ++bound;
      if (!world.pods.contains(uid)) continue;  // Evicted since.
      const Pod& pod = *world.engine.cluster().find_pod(uid);
      REQUIRE(take_census(*pod.gang).missing() == 0);
      for (const auto& [resource, amount] : pod.shape->requests) {
        REQUIRE((pod.node->free(resource) >= 0));
        REQUIRE(
            (!pod.queue->limit.lists(resource) || pod.queue->used[resource] <= pod.queue->limit[resource]));
      }
    }
    World restarted(config);
    restarted.pods = world.pods;
    model.load(restarted.engine, restarted.pods);
    REQUIRE(restarted.run().empty());
    REQUIRE(restarted.evicted.empty());
    for (const auto& [uid, wait] : restarted.waits) {
      INFO(uid << " " << restarted.why(uid) << "\n" << world.why(uid));
      REQUIRE(world.waits.at(uid).reason == wait.reason);
    }
  }
}

}  // namespace

TEST_CASE("the engine misses no wake-up, overfills no node, passes no limit and stops evicting") {
  size_t bound = 0;
  size_t evicted = 0;
  for (unsigned seed = 1; seed <= 20; ++seed) play_at_random(seed, bound, evicted);
  CHECK(bound > 0);
  CHECK(evicted > 0);
}

}  // namespace muster::testing
