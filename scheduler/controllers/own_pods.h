// What the pods that muster itself creates have in common: their names, their owner's mark and their spec.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "framework/pod.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/transport.h"

namespace muster {

inline const Name kMadeByLabel{"muster.scheduler/made-by"};
// No scheduler serves this name.
inline constexpr std::string_view kNoScheduler = "muster-never-scheduled";

// Eight hexadecimal digits, the same in every process.
std::string digest_of(std::string_view text);
// As much of `text` as is safe within an object's name or a label's value.
std::string slug_of(std::string_view text, size_t longest);

// Tells one muster's pods from those of a muster with another scheduler name or other shards.
class Maker {
 public:
  explicit Maker(std::vector<Name> shards);

  // Pods made under an earlier name stay this process's own.
  void rename(const Name& scheduler);
  const Name& scheduler() const { return scheduler_; }
  const Name& mark() const { return mark_; }  // The value of kMadeByLabel.
  // The scheduler name under which this process made the pod. Empty if it is not its own.
  Name name_on(const PodInfo& pod) const;

 private:
  std::vector<Name> shards_;
  Name scheduler_;
  Name mark_;
  std::map<Name, Name> schedulers_by_mark_;
};

// These two pass the restricted Pod Security level, and leave the user ID to the image or the cluster.
kube::Json own_container(std::string_view name, std::string_view image, int64_t gpus);
kube::Json own_pod(const Maker& maker, std::string_view name);

std::string pods_path(const Name& ns);
std::string path_to(const Name& ns, std::string_view pod_name);
kube::Request creation_of(const Name& ns, const kube::Json& pod);
kube::Request deletion_of(const PodRef& pod);

// Whether RBAC refused the request. Quotas and Pod Security answer 403 too.
bool lacks_permission(const absl::StatusOr<kube::Response>& result);

}  // namespace muster
