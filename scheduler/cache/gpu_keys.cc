#include "scheduler/cache/gpu_keys.h"

namespace muster::cache {
namespace {

constexpr std::string_view kKaiGroupLabel = "runai-gpu-group";

std::optional<int64_t> fraction_in(const KeyValue& key) {
  const Int128 nanos = Quantity::parse(key.text()).value_or(Quantity()).nanos();
  if (nanos > 0 && nanos <= kWholeGpu) return static_cast<int64_t>(nanos);
  return key.refuse("write a number above 0 and at most 1, such as 0.25");
}

std::optional<int64_t> bytes_in(const KeyValue& key) {
  const int64_t bytes = Quantity::parse(key.text()).value_or(Quantity()).units();
  if (bytes >= kMebibyte) return bytes;
  return key.refuse("write a quantity of 1Mi or more with its unit, such as 8Gi");
}

std::vector<GpuId> kai_devices(const kube::ObjectMeta& metadata) {
  std::vector<GpuId> ids;
  for (const auto& [key, value] : metadata.labels) {
    std::string_view rest = key;
    if (!absl::ConsumePrefix(&rest, kKaiGroupLabel) || value.empty() ||
        !(rest.empty() || rest.starts_with('/')))
      continue;
    if (const GpuId id{.group = Name(value)}; !std::ranges::contains(ids, id)) ids.push_back(id);
  }
  return ids;
}

// Empty if any is malformed.
std::vector<GpuId> numbered_devices(std::string_view numbers, std::string_view groups) {
  const std::vector<std::string_view> group_of = absl::StrSplit(groups, ',');
  std::vector<GpuId> ids;
  for (const std::string_view text : absl::StrSplit(numbers, ',')) {
    GpuId id{.group = Name(ids.size() < group_of.size() ? group_of[ids.size()] : "")};
    if (!absl::SimpleAtoi(text, &id.number) || id.number < 0 || id.number >= kMaxSharedGpus ||
        std::ranges::contains(ids, id.number, &GpuId::number)) {
      return {};
    }
    ids.push_back(std::move(id));
  }
  return ids;
}

}  // namespace

GpuShare read_gpu_share(const Keys& keys) {
  KeyValue fraction = keys.annotation("muster.scheduler/gpu-fraction");
  KeyValue memory = keys.annotation("muster.scheduler/gpu-memory");
  const bool own = fraction || memory;
  if (!own) {
    fraction = keys.annotation("gpu-fraction");
    memory = keys.annotation("gpu-memory");
  }
  const KeyValue devices = keys.annotation("gpu-fraction-num-devices");
  if (!fraction && !memory) {
    devices.refuse("it needs gpu-fraction or gpu-memory beside it");
    return {};
  }
  GpuShare share{.devices = std::min(devices.count(1).value_or(1), kMaxSharedGpus)};
  if (fraction && memory) {
    keys.fail(absl::StrCat(fraction.where(), " and ", memory.where(), " exclude one another: keep one"));
  } else if (fraction) {
    share.fraction = fraction_in(fraction).value_or(0);
  } else {
    share.bytes = own ? bytes_in(memory).value_or(0) : memory.count(1).value_or(0) * kMebibyte;
  }
  if (share.fraction == 0 && share.bytes == 0) share.fraction = kWholeGpu;
  return share;
}

void read_gpu_keys(const kube::ObjectMeta& metadata, const Keys& keys, Shape& shape, PodInfo& info) {
  std::string fault;
  const GpuShare share = read_gpu_share(Keys(metadata, fault));
  keys.fail(fault);
  if (share.devices > 0 && gpus_in(shape.requests) > 0) {
    keys.fail("the pod asks for a share of a GPU and requests whole ones too: remove one of the two");
  } else {
    shape.share = share;
  }
  info.names_gpu_groups = share.devices > 0 && keys.annotation(kGpuGroupsAnnotation);
  if (info.bound_node.empty()) return;

  if (shape.share.devices == 0) {
    if (shape.requests[kSharedGpu] != 1) return;
    const KeyValue reserved = keys.label(kReservedGpuLabel);
    info.gpus = reserved ? numbered_devices(reserved.text(), "") : kai_devices(metadata);
    info.keeps_gpu = info.gpus.size() == 1;
    return;
  }
  info.gpus = numbered_devices(keys.annotation(kGpuDevicesAnnotation).text(),
                               keys.annotation(kGpuGroupsAnnotation).text());
  info.has_gpu_ids = static_cast<bool>(keys.annotation(kGpuIdsAnnotation));
  if (info.gpus.empty()) info.gpus = kai_devices(metadata);
  if (info.gpus.empty() && !fault.empty()) shape.share = {};  // The key may mean something else.
  // Whatever devices it is on, no other pod is known to be on them.
  while (std::ssize(info.gpus) < shape.share.devices)
    info.gpus.push_back({.group = Name(absl::StrCat(info.ref.uid, "/", info.gpus.size()))});
  info.gpus.resize(shape.share.devices);
}

}  // namespace muster::cache
