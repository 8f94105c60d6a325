#include "framework/demand.h"

#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include "framework/gpu_ledger.h"

namespace muster {
namespace {

constexpr double kFewestGpuPods = 32;
constexpr size_t kMostReaches = 64;
constexpr size_t kMostLargePods = 16;
constexpr double kHighestPrice = 2;
constexpr double kHighestScarcity = 4;
// The odds that the pod which comes next is none at all.
constexpr double kNoMoreGpuPods = 0.02;
constexpr double kNoMoreCpuPods = 0.05;

struct SizeClass {
  double pods = 0;
  double cpu = 0;  // Of them all.
};

// What is expected to go into each amount of room up to `most`, if pods come at random, and one is taken only
// when that is worth more than waiting for a better size.
std::vector<Demand::Filling> expected_fillings(const std::map<int, SizeClass>& sizes, int most,
                                               double no_more) {
  double pods = 0;
  for (const auto& [size, seen] : sizes) pods += seen.pods;
  std::vector<Demand::Filling> fillings(most + 1);
  std::vector<std::tuple<double, int, const SizeClass*>> offers;
  for (int room = 1; room <= most && pods > 0; ++room) {
    offers.clear();
    for (const auto& [size, seen] : sizes) {
      if (size > room) break;
      offers.emplace_back(size + fillings[room - size].gpu, size, &seen);
    }
    std::ranges::sort(offers, std::greater());
    double odds = no_more * pods;
    Demand::Filling sum;
    for (const auto& [filled, size, seen] : offers) {
      if (filled <= sum.gpu / odds) break;
      odds += seen->pods;
      sum.gpu += seen->pods * filled;
      sum.cpu += seen->cpu + seen->pods * fillings[room - size].cpu;
    }
    fillings[room] = {sum.gpu / odds, sum.cpu / odds};
  }
  return fillings;
}

const Name& gpu_kind_asked_by(const Shape& shape) {
  const auto found =
      std::ranges::find_if(kGpuResources, [&](const Name& r) { return shape.requests[r] > 0; });
  return found != kGpuResources.end() ? *found : kSharedGpu;
}

bool reach_alike(const Shape& a, const Shape& b) {
  auto rules = [](const Shape& s) {
    return std::tie(gpu_kind_asked_by(s), s.node_selector, s.node_affinity, s.tolerations,
                    s.runtime_class_selector);
  };
  return rules(a) == rules(b);
}

bool is_in_reach(const Shape& shape, const Node& node) {
  return node.allocatable[gpu_kind_asked_by(shape)] > 0 && shape.selects(node.name, node.labels) &&
         node.labels.includes(shape.runtime_class_selector) &&
         tolerates_hard_taints(shape.tolerations, node.taints);
}

// Of a pod or a node.
struct Bulk {
  double gpus = 0;
  double cpu = 0;
  double memory = 0;

  explicit Bulk(const Resources& amounts)
      : gpus(static_cast<double>(gpus_in(amounts))),
        cpu(static_cast<double>(amounts[kCpu])),
        memory(static_cast<double>(amounts[kMemory])) {}
  bool holds(const auto& pod) const { return pod.gpus <= gpus && pod.cpu <= cpu && pod.memory <= memory; }

  auto operator<=>(const Bulk&) const = default;
};

}  // namespace

// The nodes with GPUs, with those that are alike taken together.
class Demand::Survey {
 public:
  struct Kind {
    uint64_t reaches = 0;
    Bulk bulk;
    int64_t gpu_memory = 0;

    bool suits(size_t reach) const { return (reaches >> reach & 1) != 0; }
    auto operator<=>(const Kind&) const = default;
  };
  struct Stock {
    double gpu = 0;
    double free_gpu = 0;
  };

  Survey(const Demand& demand, const NodeTable& nodes) : reaches(nodes.slots()) {
    for (const Node* node : nodes.by_name()) {
      const Bulk bulk(node->allocatable);
      if (bulk.gpus <= 0) continue;
      reaches[node->id] = demand.reaches_of(*node);
      Stock& stock = kinds[{reaches[node->id], bulk, node->gpu_memory}];
      stock.gpu += kMilliGpus * bulk.gpus;
      stock.free_gpu += kMilliGpus * std::max(bulk.gpus - static_cast<double>(gpus_in(node->requested)), 0.0);
      for (const SharedGpu& gpu : node->shared_gpus) stock.free_gpu += in_milli_gpus(left_on(gpu, *node));
      most_cpu = std::max(most_cpu, bulk.cpu);
    }
  }

  Stock within(size_t reach) const {
    Stock sum;
    for (const auto& [kind, stock] : kinds) {
      if (kind.suits(reach)) sum = {sum.gpu + stock.gpu, sum.free_gpu + stock.free_gpu};
    }
    return sum;
  }

  // Null if no node would take the pod even when empty.
  const Kind* any_for(const Bulk& pod, const GpuShare& share, size_t reach) const {
    for (const auto& [kind, stock] : kinds) {
      if (kind.suits(reach) && kind.bulk.holds(pod) && share.bytes <= kind.gpu_memory) return &kind;
    }
    return nullptr;
  }

  // How much GPU such pods could take in the empty cluster, if one fits each node's cpu and memory.
  double room_for(const Bulk& pod, size_t reach) const {
    double room = 0;
    for (const auto& [kind, stock] : kinds) {
      if (kind.suits(reach) && kind.bulk.holds(pod))
        room += stock.gpu / kind.bulk.gpus * pod.gpus * std::floor(kind.bulk.gpus / pod.gpus);
    }
    return room;
  }

  std::map<Kind, Stock> kinds;
  std::vector<uint64_t> reaches;  // By NodeId.
  double most_cpu = 1;
};

Demand::Demand(std::span<const Sighting> with_gpus, std::span<const Sighting> without, double turnover,
               const NodeTable& nodes)
    : turnover_(turnover), reaches_(1) {
  // Shapes whose reach is too rare to be listed count as going anywhere.
  std::vector<size_t> reach_of;
  for (const auto& [shape, pods] : with_gpus) {
    auto reach = std::ranges::find_if(
        reaches_, [&](const Reach& r) { return r.shape && reach_alike(*r.shape, *shape); });
    if (reach == reaches_.end() && reaches_.size() < kMostReaches) reach = reaches_.emplace(reach, shape);
    reach_of.push_back(reach != reaches_.end() ? reach - reaches_.begin() : 0);
  }
  const Survey survey(*this, nodes);
  cpu_step_ = survey.most_cpu / kCpuSteps;

  std::map<int, SizeClass> sizes;
  std::map<std::pair<Bulk, size_t>, double> large;  // The GPU that each has asked for.
  std::vector<double> gpu_by_reach(reaches_.size());
  too_large_.resize(kCpuSteps + 1);
  double all_gpu = 0;
  for (size_t i = 0; i < with_gpus.size(); ++i) {
    const auto& [shape, pods] = with_gpus[i];
    const bool shares = shape->share.devices > 0;
    Bulk pod(shape->requests);
    if (shares) pod.gpus = shape->share.devices;
    const Survey::Kind* kind = survey.any_for(pod, shape->share, reach_of[i]);
    if (kind == nullptr) continue;
    const int size =
        shares ? std::max(in_milli_gpus(size_on(shape->share, kind->gpu_memory)), 1) : kMilliGpus;
    const double gpu = pods * pod.gpus * size;
    gpu_pods_ += pods;
    all_gpu += gpu;
    gpu_by_reach[reach_of[i]] += gpu;
    cpu_per_gpu_ += pods * pod.cpu;
    memory_per_gpu_ += pods * pod.memory;
    sizes[size].pods += pods;
    sizes[size].cpu += pods * pod.cpu / pod.gpus;
    if (pod.cpu > 0) too_large_[cpu_index(pod.cpu - 1)] += pods;
    if (!shares && pod.gpus > 1) large[{pod, reach_of[i]}] += gpu;
  }
  if (gpu_pods_ < kFewestGpuPods) return;
  // For whole GPUs on nodes that are all alike, tables were measured to gain nothing over plain packing.
  if (survey.kinds.size() == 1 && sizes.begin()->first == kMilliGpus) return;

  // Both are divided by.
  constexpr double kNextToNothing = 0.001;
  cpu_per_gpu_ = std::max(cpu_per_gpu_ / all_gpu, kNextToNothing);
  memory_per_gpu_ = std::max(memory_per_gpu_ / all_gpu, kNextToNothing);
  fillings_ = expected_fillings(sizes, kMilliGpus, kNoMoreGpuPods);
  std::partial_sum(too_large_.rbegin(), too_large_.rend(), too_large_.rbegin());
  for (double& pods : too_large_) pods /= gpu_pods_;
  tabulate_cpu_pods(without);

  const Survey::Stock all = survey.within(0);
  for (size_t i = 1; i < reaches_.size(); ++i) {
    if (const Survey::Stock own = survey.within(i); own.gpu < all.gpu)
      reaches_[i].price = gpu_by_reach[i] / all_gpu * all.free_gpu / (own.free_gpu + kMilliGpus);
  }

  std::vector<std::pair<LargePod, size_t>> ranked;
  for (const auto& [key, gpu] : large) {
    const auto& [pod, reach] = key;
    const double scarcity = gpu / all_gpu * all.gpu / (survey.room_for(pod, reach) + kMilliGpus);
    ranked.emplace_back(LargePod{pod.gpus, pod.cpu, pod.memory, std::min(scarcity, kHighestScarcity)}, reach);
  }
  std::ranges::stable_sort(ranked, std::greater(),
                           [](const auto& r) { return r.first.scarcity * r.first.gpus; });
  ranked.resize(std::min(ranked.size(), kMostLargePods));
  for (const auto& [pod, reach] : ranked) {
    large_pods_.push_back(pod);
    large_reaches_.push_back(reach);
  }

  terms_.resize(nodes.slots());
  for (const Node* node : nodes.by_name()) terms_[node->id] = terms_of(*node, survey.reaches[node->id]);
}

void Demand::tabulate_cpu_pods(std::span<const Sighting> without) {
  std::map<int, SizeClass> sizes;
  for (const auto& [shape, pods] : without) {
    const double steps = std::ceil(static_cast<double>(shape->requests[kCpu]) / cpu_step_);
    if (steps > 0 && steps <= kCpuSteps) sizes[static_cast<int>(steps)].pods += pods;
  }
  const std::vector<Filling> used = expected_fillings(sizes, kCpuSteps, kNoMoreCpuPods);
  for (int steps = 0; steps <= kCpuSteps; ++steps)
    unused_cpu_.push_back(cpu_step_ * (steps - used[steps].gpu));
}

void Demand::note(const Node& node) {
  if (!ready()) return;
  if (node.id >= terms_.size()) terms_.resize(node.id + 1);
  terms_[node.id] = terms_of(node, reaches_of(node));
}

uint64_t Demand::reaches_of(const Node& node) const {
  uint64_t bits = 1;
  for (size_t i = 1; i < reaches_.size(); ++i) bits |= uint64_t{is_in_reach(*reaches_[i].shape, node)} << i;
  return bits;
}

Demand::NodeTerms Demand::terms_of(const Node& node, uint64_t reaches) const {
  const Survey::Kind kind{reaches, Bulk(node.allocatable)};
  NodeTerms terms;
  for (size_t i = 0; i < reaches_.size(); ++i) terms.price += kind.suits(i) ? reaches_[i].price : 0;
  terms.price = std::min(terms.price, kHighestPrice);
  for (size_t i = 0; i < large_pods_.size(); ++i) {
    if (kind.suits(large_reaches_[i]) && kind.bulk.holds(large_pods_[i])) terms.large_pods |= 1U << i;
  }
  return terms;
}

}  // namespace muster
