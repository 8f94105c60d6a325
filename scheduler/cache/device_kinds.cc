#include "scheduler/cache/device_kinds.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "scheduler/cache/constraints.h"
#include "scheduler/cache/wire_devices.h"

namespace muster::cache {
namespace {

// Keeps the first field that is noted.
void note_if(bool used, std::string_view field, Name& unsupported) {
  if (used && unsupported.empty()) unsupported = Name(field);
}

// Null unless the slice or device says which nodes it serves.
std::optional<NodeReach> reach_of(const auto& written) {
  if (!written.node_name.empty()) return NodeReach{.node = Name(written.node_name)};
  if (written.node_selector) return NodeReach{.selector = node_selector_of(*written.node_selector)};
  return written.all_nodes ? std::optional(NodeReach{}) : std::nullopt;
}

std::optional<AttributeValue> attribute_value(const wire::DeviceAttribute& attribute) {
  if (attribute.text) return *attribute.text;
  if (attribute.number) return *attribute.number;
  if (attribute.flag) return *attribute.flag;
  if (attribute.version) return Semver::parse(*attribute.version);
  return std::nullopt;
}

DeviceInfo device_of(const wire::Device& device, const SliceInfo& slice) {
  DeviceInfo info{.id = {slice.driver, slice.pool, Name(device.name)},
                  .properties = {.driver = slice.driver.str()},
                  .reach = reach_of(device).value_or(NodeReach{}),
                  .binds_to_node = device.binds_to_node};
  note_if(!device.taints.empty(), "taints", info.unsupported);
  note_if(!device.consumes_counters.empty(), "consumesCounters", info.unsupported);
  note_if(device.allow_multiple_allocations, "allowMultipleAllocations", info.unsupported);
  note_if(!device.binding_conditions.empty(), "bindingConditions", info.unsupported);
  for (const auto& [key, attribute] : device.attributes) {
    const std::optional<AttributeValue> value = attribute_value(attribute);
    note_if(!value, "an attribute of an unknown type", info.unsupported);
    const auto [domain, name] = split_qualified_name(key, slice.driver.text());
    if (value) info.properties.attributes.push_back({domain, name, *value});
  }
  for (const auto& [key, capacity] : device.capacity) {
    const std::optional<Quantity> value = Quantity::parse(capacity.value.text);
    note_if(!value, "a capacity that is no quantity", info.unsupported);
    const auto [domain, name] = split_qualified_name(key, slice.driver.text());
    if (value) info.properties.capacities.push_back({domain, name, *value});
  }
  return info;
}

// The GPU driver that `expression` demands, as the classes that come with those drivers do: it is
// `device.driver == "NAME"`, alone or before `&&`, and has no operator that binds less tightly.
Name driver_demanded_by(std::string expression) {
  std::erase_if(expression, [](char c) { return absl::ascii_isspace(c); });
  std::ranges::replace(expression, '\'', '"');
  if (expression.contains("||") || expression.contains('?')) return {};
  for (const Name& driver : kGpuDrivers) {
    std::string_view rest = expression;
    if (absl::ConsumePrefix(&rest, absl::StrCat("device.driver==\"", driver, "\"")) &&
        (rest.empty() || rest.starts_with("&&"))) {
      return driver;
    }
  }
  return {};
}

DeviceSelectors selectors_of(const std::vector<wire::DeviceSelector>& written, Name& unsupported) {
  DeviceSelectors selectors;
  for (const wire::DeviceSelector& selector : written) {
    note_if(!selector.cel, "a selector other than cel", unsupported);
    if (!selector.cel) continue;
    selectors.expressions.emplace_back(selector.cel->expression);
    if (selectors.driver.empty()) selectors.driver = driver_demanded_by(selector.cel->expression);
  }
  return selectors;
}

DeviceConfig config_of(const wire::DeviceConfiguration& written, Name& unsupported) {
  note_if(!written.opaque, "a config other than opaque", unsupported);
  if (!written.opaque) return {};
  return {.driver = Name(written.opaque->driver), .parameters = written.opaque->parameters.dump()};
}

DeviceOption option_of(std::string_view name, const wire::DeviceDemand& demand, Name& unsupported) {
  const bool all = demand.mode == "All";
  note_if(!all && !demand.mode.empty() && demand.mode != "ExactCount",
          absl::StrCat("allocationMode ", demand.mode), unsupported);
  note_if(!demand.tolerations.empty(), "tolerations", unsupported);
  note_if(demand.capacity.has_value(), "capacity requests", unsupported);
  return {.name = Name(name),
          .device_class = Name(demand.device_class),
          .selectors = selectors_of(demand.selectors, unsupported),
          .all = all,
          .count = all ? 1 : std::max<int64_t>(demand.count, 1)};
}

DeviceRequest request_of(const wire::DeviceClaim::Request& written, Name& unsupported) {
  DeviceRequest request{.name = Name(written.name)};
  if (written.exactly) {
    request.options.push_back(option_of(written.name, *written.exactly, unsupported));
    request.options.back().admin_access = written.exactly->admin_access;
  }
  for (const wire::DeviceSubRequest& alternative : written.first_available) {
    request.options.push_back(
        option_of(absl::StrCat(written.name, "/", alternative.name), alternative, unsupported));
  }
  note_if(request.options.empty(), "a request other than exactly and firstAvailable", unsupported);
  return request;
}

void read_spec(const wire::DeviceClaim& spec, ClaimInfo& info) {
  for (const auto& request : spec.requests) info.requests.push_back(request_of(request, info.unsupported));
  for (const auto& constraint : spec.constraints) {
    note_if(!constraint.distinct_attribute.empty(), "distinctAttribute", info.unsupported);
    note_if(constraint.match_attribute.empty(), "a constraint other than matchAttribute", info.unsupported);
    info.constraints.push_back(
        {names_of(constraint.requests), split_qualified_name(constraint.match_attribute, "")});
  }
  for (const auto& config : spec.config) {
    info.config.push_back(config_of(config.configuration, info.unsupported));
    info.config.back().requests = names_of(config.requests);
  }
}

void read_allocation(const wire::AllocationResult& written, ClaimInfo& info) {
  Allocation allocation;
  for (const auto& result : written.devices.results) {
    note_if(!result.binding_conditions.empty(), "bindingConditions", info.unsupported);
    allocation.devices.push_back({Name(result.request),
                                  {Name(result.driver), Name(result.pool), Name(result.device)},
                                  result.admin_access});
  }
  if (written.node_selector) allocation.nodes = node_selector_of(*written.node_selector);
  info.allocation = std::make_shared<const Allocation>(std::move(allocation));
}

}  // namespace

PodClaims claims_of(const wire::Pod& pod) {
  PodClaims claims;
  const auto& statuses = pod.status.resource_claim_statuses;
  for (const wire::PodResourceClaim& entry : pod.spec.resource_claims) {
    PodClaim named{Name(entry.name), Name(entry.claim_name), entry.claim_name.empty()};
    const auto made = std::ranges::find(statuses, entry.name, &wire::PodResourceClaimStatus::name);
    if (named.from_template && made != statuses.end()) {
      if (made->claim_name.empty()) continue;
      named.claim = Name(made->claim_name);
    }
    if (!std::ranges::contains(claims, named.claim, &PodClaim::claim)) claims.push_back(std::move(named));
  }
  return claims;
}

SliceInfo decode_slice(const wire::ResourceSlice& slice) {
  const wire::ResourceSlice::Spec& spec = slice.spec;
  const std::optional<NodeReach> reach = reach_of(spec);
  SliceInfo info{.name = Name(slice.metadata.name),
                 .driver = Name(spec.driver),
                 .pool = Name(spec.pool.name),
                 .generation = spec.pool.generation,
                 .slices_in_pool = spec.pool.slice_count,
                 .reach = reach.value_or(NodeReach{})};
  for (const wire::Device& device : spec.devices) {
    Name& unsupported = info.devices.emplace_back(device_of(device, info)).unsupported;
    note_if(!spec.shared_counters.empty(), "sharedCounters", unsupported);
    note_if(!reach && !reach_of(device), "an unknown way to select nodes", unsupported);
  }
  return info;
}

DeviceClassInfo decode_device_class(const wire::DeviceClass& device_class) {
  DeviceClassInfo info{.name = Name(device_class.metadata.name)};
  info.selectors = selectors_of(device_class.spec.selectors, info.unsupported);
  for (const auto& config : device_class.spec.config) {
    info.config.emplace_back(config_of(config.configuration, info.unsupported)).from_class = true;
  }
  return info;
}

ClaimInfo decode_resource_claim(const wire::ResourceClaim& claim) {
  const kube::ObjectMeta& metadata = claim.metadata;
  ClaimInfo info{.ref = {Name(metadata.namespace_name), Name(metadata.name), Name(metadata.uid)},
                 .resource_version = metadata.resource_version,
                 .terminating = metadata.deletion_timestamp.has_value()};
  for (const kube::OwnerReference& owner : metadata.owner_references) {
    if (owner.controller) info.owner_uid = Name(owner.uid);
  }
  for (const auto& consumer : claim.status.reserved_for) info.reserved_for.push_back(consumer.uid);
  if (claim.status.allocation) {
    read_allocation(*claim.status.allocation, info);
  } else {
    read_spec(claim.spec.devices, info);
  }
  return info;
}

void watch_devices(Kinds& kinds) {
  kinds.watch("/apis/resource.k8s.io/v1/deviceclasses", decode_device_class);
  kinds.watch("/apis/resource.k8s.io/v1/resourceslices", decode_slice);
  kinds.watch("/apis/resource.k8s.io/v1/resourceclaims", decode_resource_claim);
}

}  // namespace muster::cache
