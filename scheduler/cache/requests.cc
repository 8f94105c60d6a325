#include "scheduler/cache/requests.h"

#include <algorithm>
#include <map>
#include <string_view>

#include <absl/strings/str_cat.h>

#include "config/messages.h"

namespace muster::cache {
namespace {

// Exact, because only the pod's total is rounded. An explicit 0 is an entry.
using Quantities = std::map<std::string_view, Quantity>;

void add(Quantities& total, const Quantities& more) {
  for (const auto& [name, quantity] : more) total[name] += quantity;
}

void raise_to(Quantities& total, const Quantities& floor) {
  for (const auto& [name, quantity] : floor) total[name] = std::max(total[name], quantity);
}

bool is_pod_level(std::string_view resource) {
  return resource == "cpu" || resource == "memory" || resource.starts_with("hugepages-");
}

Resources round_up(const Quantities& quantities) {
  Resources resources;
  for (const auto& [text, quantity] : quantities) {
    const Name name(text);
    if (const int64_t amount = amount_of(name, quantity); amount > 0) resources.set(name, amount);
  }
  return resources;
}

class Calculator {
 public:
  explicit Calculator(const wire::Pod& pod) : pod_(pod), pod_level_(parse(pod.spec.resources.requests)) {
    std::erase_if(pod_level_, [](const auto& entry) { return !is_pod_level(entry.first); });
  }

  // Each container gets those of `defaults` that it does not name.
  Quantities total(const Quantities& defaults) {
    const auto or_defaults = [&](Quantities requests) {
      requests.insert(defaults.begin(), defaults.end());
      return requests;
    };
    Quantities running;
    Quantities peak;
    for (const wire::Container& init : pod_.spec.init_containers) {
      if (init.is_sidecar()) {
        add(running, or_defaults(held_by(init, pod_.status.init_container_statuses)));
      } else {
        Quantities step = or_defaults(parse(init.resources.requests));
        add(step, running);
        raise_to(peak, step);
      }
    }
    for (const wire::Container& container : pod_.spec.containers) {
      add(running, or_defaults(held_by(container, pod_.status.container_statuses)));
    }
    raise_to(running, peak);
    for (const auto& [name, quantity] : pod_level_) running[name] = quantity;
    add(running, parse(pod_.spec.overhead));
    return running;
  }

  bool has_pod_level_requests() const { return !pod_level_.empty(); }
  const std::string& invalid() const { return invalid_; }

 private:
  Quantities parse(const wire::ResourceList& list) {
    Quantities quantities;
    for (const auto& [name, written] : list) {
      if (const auto quantity = Quantity::parse(written.text); quantity && *quantity >= Quantity()) {
        quantities[name] = *quantity;
      } else {
        invalid_ = absl::StrCat("the request for ", in_quotes(name), " is ", in_quotes(written.text),
                                ": write a quantity of 0 or more, such as 500m or 8Gi");
      }
    }
    return quantities;
  }

  // During a resize, a container holds the larger of its old and new size.
  Quantities held_by(const wire::Container& container, const std::vector<wire::ContainerStatus>& statuses) {
    const auto status = std::ranges::find(statuses, container.name, &wire::ContainerStatus::name);
    if (pod_.spec.node_name.empty() || status == statuses.end() || !status->resources) {
      return parse(container.resources.requests);
    }
    Quantities held = parse(status->resources->requests);
    raise_to(held, parse(status->allocated_resources));
    if (!resize_is_infeasible()) raise_to(held, parse(container.resources.requests));
    return held;
  }

  bool resize_is_infeasible() const {
    return std::ranges::any_of(pod_.status.conditions, [](const wire::PodCondition& condition) {
      return condition.type == "PodResizePending" && condition.reason == "Infeasible";
    });
  }

  const wire::Pod& pod_;
  std::string invalid_;  // Before pod_level_, whose parsing may set it.
  Quantities pod_level_;
};

}  // namespace

PodRequests pod_requests(const wire::Pod& pod) {
  static const Quantities kScoringDefaults = {{"cpu", *Quantity::parse("100m")},
                                              {"memory", *Quantity::parse("200Mi")}};
  Calculator calculator(pod);
  const Quantities requested = calculator.total({});

  Quantities defaults = kScoringDefaults;
  if (calculator.has_pod_level_requests()) {
    std::erase_if(defaults, [&](const auto& entry) { return requested.contains(entry.first); });
  }
  Quantities scored = calculator.total(defaults);
  std::erase_if(scored, [](const auto& entry) { return !kScoringDefaults.contains(entry.first); });

  PodRequests result{round_up(requested), round_up(scored), calculator.invalid()};
  result.requests.set(kPods, 1);
  return result;
}

}  // namespace muster::cache
