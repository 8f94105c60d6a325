// Devices and claims, from the API's JSON through the decoders into a World.
#pragma once

#include <format>

#include <absl/strings/str_join.h>

#include "scheduler/cache/device_kinds.h"
#include "scheduler/cache/wire_devices.h"
#include "test/engine/world.h"

namespace muster::testing::devices {

using Text = std::string_view;

// JSON is written with ' for ", and ` for a quote inside CEL.
template <class Wire>
Wire read(std::string text) {
  std::ranges::replace(text, '\'', '"');
  std::ranges::replace(text, '`', '\'');
  return kube::decode_json<Wire>(text).value();
}

// Devices d0, d1 and so on, each with the attribute `numa` from one digit of `numa`.
inline std::string gpus(Text numa, Text extra = "") {
  std::vector<std::string> all;
  for (const char digit : numa) {
    all.push_back(
        std::format("{{'name':'d{}','attributes':{{'numa':{{'int':{}}}}}{}}}", all.size(), digit, extra));
  }
  return absl::StrJoin(all, ",");
}

// Later members of `spec` replace earlier ones.
inline SliceInfo slice(Text name, Text devices, Text spec = "") {
  return cache::decode_slice(read<wire::ResourceSlice>(
      std::format("{{'metadata':{{'name':'{0}'}},'spec':{{'driver':'gpu.nvidia.com','nodeName':'{0}',"
                  "'pool':{{'name':'{0}','generation':1,'resourceSliceCount':1}},'devices':[{1}]{2}}}}}",
                  name, devices, spec)));
}

inline std::string cel(Text expression) {
  return std::format(",'selectors':[{{'cel':{{'expression':'{}'}}}}]", expression);
}
inline std::string numa_is(int numa) {
  return cel(std::format("device.attributes[`gpu.nvidia.com`].numa == {}", numa));
}

inline DeviceClassInfo device_class(Text name, Text spec) {
  return cache::decode_device_class(
      read<wire::DeviceClass>(std::format("{{'metadata':{{'name':'{}'}},'spec':{{'x':0{}}}}}", name, spec)));
}

inline std::string exactly(Text name, int count, Text extra = "") {
  return std::format("{{'name':'{}','exactly':{{'deviceClassName':'gpu','count':{}{}}}}}", name, count,
                     extra);
}

inline const std::string kAll = ",'allocationMode':'All'";
inline const std::string kSameNuma = ",'constraints':[{'matchAttribute':'gpu.nvidia.com/numa'}]";
inline const std::string kFourOrOne =
    "{'name':'r','firstAvailable':[{'name':'four','deviceClassName':'gpu','count':4},"
    "{'name':'one','deviceClassName':'gpu'}]}";

inline ClaimInfo claim(Text name, Text requests = exactly("r", 1), Text extra = "") {
  return cache::decode_resource_claim(
      read<wire::ResourceClaim>(std::format("{{'metadata':{{'namespace':'default','name':'{0}','uid':'{0}'}},"
                                            "'spec':{{'devices':{{'requests':[{1}]{2}}}}}}}",
                                            name, requests, extra)));
}

// As the watch shows a claim that has device d0 of `node`.
inline ClaimInfo allocated(Text name, Text node, std::vector<std::string> reserved_for = {}) {
  ClaimInfo info = claim(name);
  const NodeTerm term{.name = {{.key = Name("metadata.name"), .values = {Name(node)}}}};
  info.allocation = std::make_shared<Allocation>(Allocation{
      .devices = {{Name("r"), {kGpuDrivers[0], Name(node), Name("d0")}}}, .nodes = NodeSelector{{term}}});
  info.reserved_for = std::move(reserved_for);
  return info;
}

inline PodBuilder user(Text name, Text claim, Text requests = "") {
  return pod(name, requests).with([&](PodInfo& p) { p.claims = {{Name("entry"), Name(claim)}}; });
}

// Nodes a and b, and the class `gpu`. The watch never shows what is allocated unless a test does.
struct Site : World {
  explicit Site(const Config& config = {}) : World(config) {
    engine.apply(Replace<SliceInfo>{});
    engine.apply(Replace<ClaimInfo>{});
    engine.apply(Replace<DeviceClassInfo>{{device_class("gpu", cel("device.driver == `gpu.nvidia.com`"))}});
    add(node("a").label("rack=1"), node("b").label("rack=2"));
  }

  template <class... Infos>
  void set(Infos... infos) {
    (engine.apply(Set<Infos>{std::move(infos)}), ...);
  }
  const Allocation& allocation_of(const std::string& pod) const {
    return *engine.cluster().find_pod(pod)->reservation.devices.at(0).allocation;
  }
  // `NODE: REQUEST=DEVICE ...`, or why the pod waits.
  std::string result(const std::string& pod) {
    run();
    if (node_of(pod).empty()) return why(pod);
    std::string text = node_of(pod) + ":";
    for (const AllocatedDevice& one : allocation_of(pod).devices)
      absl::StrAppend(&text, " ", one.request, "=", one.id.device);
    return text;
  }
  int gpus_used(Text queue) const {
    return static_cast<int>(engine.cluster().find_queue(Name(queue))->used[kGpu]);
  }
};

}  // namespace muster::testing::devices
