#include "plugins/device_search.h"

#include <algorithm>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

namespace muster {
namespace {

// For one pod on one node.
constexpr int kMaxSteps = 20'000;

using Mark = DeviceSelection::Mark;
using Option = DeviceNeed::Option;

// Whether a constraint's or a config's list of requests takes in this option.
bool covers(const std::vector<Name>& requests, const DeviceNeed& need, const Option& option) {
  return requests.empty() || std::ranges::contains(requests, need.request->name) ||
         std::ranges::contains(requests, option.spec->name);
}

class Search {
 public:
  // With `pretend`, fields that muster does not implement rule out no device.
  Search(const Devices& devices, const std::vector<DeviceNeed>& needs, const Node& node, bool pretend)
      : devices_(devices), needs_(needs), node_(node), pretend_(pretend) {}

  std::optional<std::vector<DeviceGrant>> run() {
    for (const DeviceNeed& need : needs_) {
      std::vector<Offer>& offers = offers_.emplace_back();
      for (const Option& option : need.options) offers.push_back(offer_for(need, option));
      if (std::ranges::none_of(offers, &Offer::enough)) return std::nullopt;
    }
    if (!meet(0, 0)) return std::nullopt;
    std::vector<DeviceGrant> grants;
    grants.reserve(seats_.size());
    for (const Seat& seat : seats_) grants.push_back(*seat.grant);
    return grants;
  }

  DeviceShortage shortage() const {
    if (shortage_.detail.empty() && steps_ > kMaxSteps) {
      return {absl::StrCat("the search for devices gave up after ", kMaxSteps, " steps")};
    }
    return shortage_;
  }
  bool passed_over_unsupported() const { return passed_over_unsupported_; }

 private:
  using Candidates = std::vector<const DeviceGrant*>;

  // The devices that an option could get, and how many of them it must.
  struct Offer {
    std::vector<DeviceGrant> grants;
    int64_t count = 0;

    bool enough() const { return std::ssize(grants) >= count; }
  };

  // The place of one device in the result.
  struct Seat {
    const Candidates* candidates;
    const DeviceGrant* grant = nullptr;
  };

  // What only one seat can have. A claim that only watches devices competes with no other claim.
  using Prize = std::pair<const DeviceInfo*, const ClaimInfo*>;

  static Prize prize_of(const DeviceGrant& grant) {
    const auto watches = [](const DeviceRequest& request) { return request.options.front().admin_access; };
    const ClaimInfo* claim = grant.need->claim;
    return {grant.device, std::ranges::all_of(claim->requests, watches) ? claim : nullptr};
  }

  Offer offer_for(const DeviceNeed& need, const Option& option) {
    Offer offer;
    for (const Devices::Slices slices : {devices_.local_slices(node_.name), devices_.shared_slices()}) {
      for (const Slice* slice : slices) {
        if (!slice->reach.covers(node_.name, node_.labels) || add_slice(need, option, *slice, offer))
          continue;
        if (option.spec->all) offer.grants.clear();
        offer.count = option.spec->count;
        return offer;
      }
    }
    offer.count = option.spec->all ? std::max(offer.count, option.spec->count) : option.spec->count;
    return offer;
  }

  // Counts the devices that match in `offer`, and adds those that can be had. False if no later device
  // may be looked at: as in kube-scheduler, a selector that fails ends the search that reaches it.
  bool add_slice(const DeviceNeed& need, const Option& option, const Slice& slice, Offer& offer) {
    const DeviceOption& spec = *option.spec;
    const std::vector<Mark>& marks = option.selection->marks(slice);
    if (slice.pool_state == Slice::Pool::kInvalid || (spec.all && slice.pool_state != Slice::Pool::kSound)) {
      if (spec.all || std::ranges::contains(marks, Mark::kAccepted)) blame_pool(slice);
      return !spec.all;
    }
    for (size_t i = 0; i < marks.size(); ++i) {
      const DeviceInfo& device = slice.devices[i];
      if (marks[i] == Mark::kRejected || !device.reach.covers(node_.name, node_.labels)) continue;
      const bool free = spec.admin_access || !devices_.taken(device.id);
      if (marks[i] == Mark::kFailed && (free || spec.all)) {
        blame_selector(need, option, device);
        return false;
      }
      ++offer.count;
      if (!free) continue;
      passed_over_unsupported_ |= !device.unsupported.empty();
      if (pretend_ || device.unsupported.empty()) offer.grants.push_back({&need, &option, &slice, &device});
    }
    return true;
  }

  // The pool's name is left out, as each node would then get a line of its own in the pod's message.
  void blame_pool(const Slice& slice) {
    if (!shortage_.detail.empty()) return;
    shortage_.detail =
        absl::StrCat("a resource pool of ", slice.driver,
                     slice.pool_state == Slice::Pool::kInvalid ? " lists a device twice" : " is incomplete");
  }

  void blame_selector(const DeviceNeed& need, const Option& option, const DeviceInfo& device) {
    if (shortage_.selector_failed) return;
    shortage_ = {absl::StrCat("resourceclaim \"", need.claim->ref.name, "\", request \"", option.spec->name,
                              "\": a CEL selector fails on a device of ", device.id.driver, ": ",
                              option.selection->evaluate(device).status().message()),
                 true};
  }

  bool step() { return ++steps_ <= kMaxSteps; }

  // Meets this need and all later ones. The claim of the need before it has `granted` devices so far.
  bool meet(size_t index, int64_t granted) {
    if (index == needs_.size()) return true;
    if (index > 0 && needs_[index - 1].claim != needs_[index].claim) granted = 0;
    for (const Offer& offer : offers_[index]) {
      if (!offer.enough() || granted + offer.count > kMaxDevicesPerClaim) continue;
      Candidates candidates;
      for (const DeviceGrant& grant : offer.grants) candidates.push_back(&grant);
      if (constrain(index, 0, candidates, offer.count, granted)) return true;
    }
    return false;
  }

  // Narrows `candidates` by the claim's constraints from `first` on, and seats `count` of what is left.
  bool constrain(size_t index, size_t first, const Candidates& candidates, int64_t count, int64_t granted) {
    if (std::ssize(candidates) < count || !step()) return false;
    const DeviceNeed& need = needs_[index];
    if (first == need.claim->constraints.size()) return seat_and_go_on(index, candidates, count, granted);
    const MatchAttribute& constraint = need.claim->constraints[first];
    if (!covers(constraint.requests, need, *candidates.front()->option)) {
      return constrain(index, first + 1, candidates, count, granted);
    }
    const AttributeValue* settled = values_[&constraint];
    for (const auto& [value, group] : group_by(constraint.attribute, candidates)) {
      if (settled != nullptr && *settled != *value) continue;
      values_[&constraint] = value;
      if (constrain(index, first + 1, group, count, granted)) return true;
    }
    values_[&constraint] = settled;
    return false;
  }

  // In order of first appearance, less the devices that lack the attribute.
  static std::vector<std::pair<const AttributeValue*, Candidates>> group_by(const QualifiedName& attribute,
                                                                            const Candidates& candidates) {
    std::vector<std::pair<const AttributeValue*, Candidates>> groups;
    for (const DeviceGrant* grant : candidates) {
      const AttributeValue* value = grant->device->properties.attribute(attribute.domain, attribute.name);
      if (value == nullptr) continue;
      auto group = std::ranges::find_if(groups, [&](const auto& known) { return *known.first == *value; });
      if (group == groups.end()) group = groups.emplace(group, value, Candidates());
      group->second.push_back(grant);
    }
    return groups;
  }

  bool seat_and_go_on(size_t index, const Candidates& candidates, int64_t count, int64_t granted) {
    const size_t before = seats_.size();
    bool seated = true;
    for (int64_t i = 0; seated && i < count; ++i) {
      seats_.push_back({&candidates});
      absl::flat_hash_set<size_t> moving;
      seated = fill(seats_.size() - 1, moving);
    }
    if (seated && meet(index + 1, granted + count)) return true;
    // Earlier seats may have moved, but each still has one of its own candidates.
    for (; seats_.size() > before; seats_.pop_back()) {
      if (seats_.back().grant != nullptr) winners_.erase(prize_of(*seats_.back().grant));
    }
    return false;
  }

  // Gives the seat a device that nobody has, or else one whose seat can move to another.
  bool fill(size_t seat, absl::flat_hash_set<size_t>& moving) {
    if (!moving.insert(seat).second || !step()) return false;
    for (const bool displace : {false, true}) {
      for (const DeviceGrant* grant : *seats_[seat].candidates) {
        const Prize prize = prize_of(*grant);
        const auto winner = winners_.find(prize);
        if (winner != winners_.end() && !(displace && fill(winner->second, moving))) continue;
        winners_[prize] = seat;
        seats_[seat].grant = grant;
        return true;
      }
    }
    return false;
  }

  const Devices& devices_;
  const std::vector<DeviceNeed>& needs_;
  const Node& node_;
  const bool pretend_;

  std::vector<std::vector<Offer>> offers_;  // For each option of each need.
  std::vector<Seat> seats_;
  absl::flat_hash_map<Prize, size_t> winners_;
  absl::flat_hash_map<const MatchAttribute*, const AttributeValue*> values_;
  int steps_ = 0;
  DeviceShortage shortage_;
  bool passed_over_unsupported_ = false;
};

void add_missing(std::vector<Requirement>& to, const std::vector<Requirement>& from) {
  for (const Requirement& requirement : from) {
    if (!std::ranges::contains(to, requirement)) to.push_back(requirement);
  }
}

// The nodes that can use every one of the devices. The server allows a slice's selector only one term.
std::optional<NodeSelector> nodes_for(const std::vector<DeviceGrant>& grants, const Node& node) {
  NodeTerm common;
  for (const DeviceGrant& grant : grants) {
    for (const NodeReach* reach : {&grant.slice->reach, &grant.device->reach}) {
      if (!reach->node.empty() || grant.device->binds_to_node) {
        return NodeSelector{{NodeTerm{.name = {{.key = Name("metadata.name"), .values = {node.name}}}}}};
      }
      if (!reach->selector) continue;
      const NodeTerm& term = *std::ranges::find_if(
          reach->selector->terms, [&](const NodeTerm& one) { return one.matches(node.name, node.labels); });
      add_missing(common.labels.requirements, term.labels.requirements);
      add_missing(common.name, term.name);
    }
  }
  return common == NodeTerm() ? std::nullopt : std::optional(NodeSelector{{common}});
}

// A class's config goes to the requests that used the class. The claim's own follows, so that it wins.
std::vector<DeviceConfig> config_for(const std::vector<DeviceGrant>& grants, const ClaimInfo& claim) {
  std::vector<DeviceConfig> all;
  std::vector<const DeviceClassInfo*> classes;
  for (const DeviceGrant& first : grants) {
    if (std::ranges::contains(classes, first.option->device_class)) continue;
    classes.push_back(first.option->device_class);
    std::vector<Name> requests;
    for (const DeviceGrant& grant : grants) {
      const Name& name = grant.option->spec->name;
      if (grant.option->device_class == classes.back() && !std::ranges::contains(requests, name)) {
        requests.push_back(name);
      }
    }
    if (requests.size() == claim.requests.size()) requests.clear();
    for (const DeviceConfig& config : classes.back()->config) all.emplace_back(config).requests = requests;
  }
  for (const DeviceConfig& config : claim.config) {
    const auto applies = [&](const DeviceGrant& g) { return covers(config.requests, *g.need, *g.option); };
    if (config.requests.empty() || std::ranges::any_of(grants, applies)) all.push_back(config);
  }
  return all;
}

}  // namespace

std::expected<std::vector<DeviceGrant>, DeviceShortage> find_devices(const Devices& devices,
                                                                     const std::vector<DeviceNeed>& needs,
                                                                     const Node& node) {
  Search search(devices, needs, node, false);
  if (auto grants = search.run()) return *std::move(grants);
  if (search.passed_over_unsupported()) {
    for (const DeviceGrant& grant :
         Search(devices, needs, node, true).run().value_or(std::vector<DeviceGrant>())) {
      if (grant.device->unsupported.empty()) continue;
      return std::unexpected(
          DeviceShortage{absl::StrCat("a device of ", grant.slice->driver, " uses ",
                                      grant.device->unsupported, ", which muster does not implement")});
    }
  }
  return std::unexpected(search.shortage());
}

Allocation allocation_from(const std::vector<DeviceGrant>& grants, const ClaimInfo& claim, const Node& node) {
  std::vector<DeviceGrant> own = grants;
  std::erase_if(own, [&](const DeviceGrant& grant) { return grant.need->claim != &claim; });
  Allocation allocation{.config = config_for(own, claim), .nodes = nodes_for(own, node)};
  for (const DeviceGrant& grant : own) {
    allocation.devices.push_back(
        {grant.option->spec->name, grant.device->id, grant.option->spec->admin_access});
  }
  return allocation;
}

}  // namespace muster
