// Decodes resource claims and the devices that they ask for.
#pragma once

#include "scheduler/cache/kinds.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::wire {
struct DeviceClass;
struct ResourceClaim;
struct ResourceSlice;
}  // namespace muster::wire

namespace muster::cache {

PodClaims claims_of(const wire::Pod& pod);
SliceInfo decode_slice(const wire::ResourceSlice& slice);
DeviceClassInfo decode_device_class(const wire::DeviceClass& device_class);
ClaimInfo decode_resource_claim(const wire::ResourceClaim& claim);

void watch_devices(Kinds& kinds);

}  // namespace muster::cache
