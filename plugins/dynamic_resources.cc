#include "plugins/dynamic_resources.h"

#include <algorithm>
#include <expected>
#include <ranges>
#include <set>

#include <absl/strings/str_cat.h>

#include "plugins/device_search.h"

namespace muster {
namespace {

constexpr std::string_view kCannotAllocate = "cannot allocate all claims";

// What a pod's claims ask of any node.
struct ClaimDemand {
  DeviceChoices settled;               // The claims that have their devices.
  std::vector<const ClaimInfo*> open;  // The others,
  std::vector<DeviceNeed> needs;       // and their requests.
};

// Looks up a pod's claims, or says what is wrong with one, wherever the pod would go.
class DemandReader {
 public:
  DemandReader(const Devices& devices, DeviceSelections& selections, const Pod& pod)
      : devices_(devices), selections_(selections), pod_(pod) {}

  std::expected<ClaimDemand, std::string> read() && {
    for (const PodClaim& named : pod_.claims) {
      const std::string fault = add_claim(named);
      if (fault.empty()) continue;
      const Name& name = named.claim.empty() ? named.entry : named.claim;
      return std::unexpected(absl::StrCat("resourceclaim \"", name, "\" ", fault));
    }
    return std::move(demand_);
  }

 private:
  static std::string unreadable(std::string_view kind) {
    return absl::StrCat("cannot be checked: muster cannot list ", kind, " in resource.k8s.io/v1");
  }
  static std::string unsupported(const Name& field) {
    return absl::StrCat("uses ", field, ", which muster does not implement");
  }

  // These return what is wrong, if anything.
  std::string add_claim(const PodClaim& named) {
    if (!devices_.reads_claims()) return unreadable("resourceclaims");
    if (named.claim.empty()) return "has not been created from its template yet";
    const ClaimInfo* claim = devices_.find_claim(pod_.ref.ns, named.claim);
    if (claim == nullptr) return "not found";
    if (claim->terminating) return "is being deleted";
    if (named.from_template && claim->owner_uid.text() != pod_.ref.uid) return "was not created for this pod";
    if (!claim->unsupported.empty()) return unsupported(claim->unsupported);
    if (devices_.full(*claim, pod_)) {
      return absl::StrCat("is in use by ", kMaxPodsPerClaim, " pods, the most that a claim allows");
    }
    if (devices_.contested(*claim)) return "needs other devices: another claim has taken those chosen for it";
    if (std::optional<ClaimChoice> choice = devices_.choice_of(*claim)) {
      demand_.settled.push_back(*std::move(choice));
      return "";
    }
    if (!devices_.reads_classes()) return unreadable("deviceclasses");
    if (!devices_.reads_slices()) return unreadable("resourceslices");
    demand_.open.push_back(claim);
    Int128 fewest = 0;
    for (const DeviceRequest& request : claim->requests) {
      fewest += std::ranges::min(request.options | std::views::transform(&DeviceOption::count));
      DeviceNeed& need = demand_.needs.emplace_back(claim, &request);
      for (const DeviceOption& option : request.options) {
        if (std::string fault = add_option(option, need); !fault.empty()) return fault;
      }
    }
    if (fewest <= kMaxDevicesPerClaim) return "";
    return absl::StrCat("asks for more than the ", kMaxDevicesPerClaim, " devices that a claim allows");
  }

  std::string add_option(const DeviceOption& option, DeviceNeed& need) {
    const DeviceClassInfo* device_class = devices_.find_class(option.device_class);
    const auto about_class = [&](std::string_view fault) {
      return absl::StrCat("needs device class \"", option.device_class, "\", which ", fault);
    };
    if (device_class == nullptr) return about_class("does not exist");
    if (!device_class->unsupported.empty()) return about_class(unsupported(device_class->unsupported));
    std::vector<Name> expressions = device_class->selectors.expressions;
    expressions.append_range(option.selectors.expressions);
    need.options.push_back({&option, device_class, selections_.get(expressions, devices_)});
    const absl::Status& compiled = need.options.back().selection->compiled();
    if (compiled.ok()) return "";
    return absl::StrCat("has a CEL selector, in request \"", option.name, "\" or its class \"",
                        option.device_class, "\", that muster cannot use: ", compiled.message());
  }

  const Devices& devices_;
  DeviceSelections& selections_;
  const Pod& pod_;
  ClaimDemand demand_;
};

void watch_claims(const Devices& devices, const Pod& pod, Topics& read) {
  read.add(devices.catalog_changed());
  for (const PodClaim& named : pod.claims) read.add(devices.claim_changed(pod.ref.ns, named.claim));
}

// As in kube-scheduler, a selector parks the pod if it fails on one node that passes every other filter.
std::optional<std::string> selector_failure(const Cluster& cluster, const Pod& pod, const ClaimDemand& demand,
                                            const EarlierFilters& earlier, Topics& read) {
  const auto may_fail = [](const DeviceNeed::Option& option) { return option.selection->fails_anywhere(); };
  if (std::ranges::none_of(demand.needs | std::views::transform(&DeviceNeed::options) | std::views::join,
                           may_fail)) {
    return std::nullopt;
  }
  read.add(cluster.nodes_changed());
  read.add(cluster.devices().use_changed());
  read.add(cluster.bound_pods_changed());
  std::vector<NodeTest> tests;
  for (const ClusterFilter* filter : earlier.cluster_filters) {
    if (NodeTest test = filter->prepare(cluster, pod, read)) tests.push_back(std::move(test));
  }
  for (const Node* node : cluster.nodes().by_name()) {
    if (!std::ranges::all_of(earlier.filters,
                             [&](const Filter* f) { return f->check(*pod.shape, *node).ok(); }) ||
        !std::ranges::all_of(tests, [&](const NodeTest& test) { return test(*node).ok(); })) {
      continue;
    }
    const auto found = find_devices(cluster.devices(), demand.needs, *node);
    if (!found && found.error().selector_failed) return found.error().detail;
  }
  return std::nullopt;
}

// The least that the pod and the members that must start with it, and share `claim`, request together.
// Empty if it needs no such member.
Usage load_of_sharers(const Pod& pod, const ClaimInfo& claim) {
  if (pod.gang->members.size() < 2 || claim.owner_uid.text() == pod.ref.uid) return {};
  const Census census = take_census(*pod.gang);
  std::vector<const Pod*> sharers;
  for (const Pod* member : census.waiting) {
    if (member != &pod && std::ranges::contains(member->claims, claim.ref.name, &PodClaim::claim)) {
      sharers.push_back(member);
    }
  }
  const int64_t needed = census.missing() - (std::ssize(census.waiting) - std::ssize(sharers));
  Usage load;
  if (needed <= 0) return load;
  for (const auto& [resource, own] : pod.shape->requests) {
    std::vector<int64_t> amounts;
    amounts.reserve(sharers.size());
    for (const Pod* sharer : sharers) amounts.push_back(sharer->shape->requests[resource]);
    std::ranges::sort(amounts);
    load.set(resource, std::ranges::fold_left(amounts | std::views::take(needed), Int128{own}, std::plus()));
  }
  return load;
}

class ClaimTest {
 public:
  ClaimTest(const Devices& devices, const Pod& pod, ClaimDemand demand)
      : devices_(devices), demand_(std::move(demand)) {
    for (const ClaimInfo* claim : demand_.open) {
      if (Usage load = load_of_sharers(pod, *claim); !load.empty())
        loads_.emplace_back(claim, std::move(load));
    }
  }

  Verdict operator()(const Node& node) {
    for (const ClaimChoice& choice : demand_.settled) {
      const std::optional<NodeSelector>& nodes = choice.allocation->nodes;
      if (nodes && !nodes->matches(node.name, node.labels)) {
        return Verdict::never("resourceclaim not available on the node");
      }
    }
    const auto grants = find_devices(devices_, demand_.needs, node);
    if (!grants) {
      const std::string& detail = grants.error().detail;
      if (detail.empty()) return Verdict::never(kCannotAllocate);
      return Verdict::never(*texts_.insert(absl::StrCat(kCannotAllocate, " (", detail, ")")).first);
    }
    if (std::ranges::any_of(*grants,
                            [&](const DeviceGrant& grant) { return strands_sharers(grant, node); })) {
      return Verdict::never("node(s) had no room for all members that share a resourceclaim");
    }
    return Verdict::fits();
  }

 private:
  // A device of the node's own brings every user of its claim to the node.
  bool strands_sharers(const DeviceGrant& grant, const Node& node) const {
    if (grant.slice->reach.node.empty() && grant.device->reach.node.empty()) return false;
    const auto load = std::ranges::find(loads_, grant.need->claim, &Load::first);
    return load != loads_.end() && std::ranges::any_of(load->second, [&](const Usage::Entry& entry) {
             return node.allocatable.lists(entry.first) && entry.second > node.free(entry.first);
           });
  }

  using Load = std::pair<const ClaimInfo*, Usage>;

  const Devices& devices_;
  ClaimDemand demand_;
  std::vector<Load> loads_;
  std::set<std::string> texts_;  // What its verdicts point to.
};

}  // namespace

std::optional<Wait> DynamicResources::admit(const Cluster& cluster, std::span<Pod* const> pods,
                                            Topics& read) const {
  for (const Pod* pod : pods) {
    if (pod->claims.empty() || pod->planned()) continue;
    watch_claims(cluster.devices(), *pod, read);
    const auto demand = DemandReader(cluster.devices(), selections_, *pod).read();
    std::optional<std::string> fault =
        demand ? selector_failure(cluster, *pod, *demand, earlier_, read) : demand.error();
    if (!fault) continue;
    if (!fault->ends_with('.')) *fault += '.';
    return Wait{Wait::Reason::kInvalidRequest, *std::move(fault)};
  }
  return std::nullopt;
}

NodeTest DynamicResources::prepare(const Cluster& cluster, const Pod& pod, Topics& read) const {
  if (pod.claims.empty()) return nullptr;
  watch_claims(cluster.devices(), pod, read);
  read.add(cluster.devices().device_freed());
  auto demand = DemandReader(cluster.devices(), selections_, pod).read();
  // The pod was admitted, but its gang's tentative members may have filled a claim since.
  if (!demand) return [fault = demand.error()](const Node&) { return Verdict::never(fault); };
  return ClaimTest(cluster.devices(), pod, *std::move(demand));
}

void DynamicResources::reserve(const Cluster& cluster, const Pod& pod, const Node& node,
                               Reservation& reservation) const {
  if (pod.claims.empty()) return;
  // The node has just passed the test, which worked out the same.
  const ClaimDemand demand = DemandReader(cluster.devices(), selections_, pod).read().value();
  const std::vector<DeviceGrant> grants = find_devices(cluster.devices(), demand.needs, node).value();
  reservation.devices = demand.settled;
  for (const ClaimInfo* claim : demand.open) {
    reservation.devices.push_back(
        {claim->ref, std::make_shared<const Allocation>(allocation_from(grants, *claim, node)), true});
  }
}

}  // namespace muster
