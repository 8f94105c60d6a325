#include "scheduler/kube/discovery.h"

#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "scheduler/kube/reflector.h"
#include "scheduler/kube/wire.h"

namespace muster::kube {
namespace {

constexpr absl::Duration kDiscoveryPeriod = absl::Seconds(2);
constexpr absl::Duration kDiscoveryTimeout = absl::Seconds(10);

struct GroupList {
  struct Version {
    std::string group_version;

    void fields(auto& f) { f("groupVersion", 1, group_version); }
  };
  struct Group {
    std::vector<Version> versions;

    void fields(auto& f) { f("versions", 2, versions); }
  };

  std::vector<Group> groups;

  void fields(auto& f) { f("groups", 1, groups); }
};

struct ServedResources {
  struct Resource {
    std::string name;

    void fields(auto& f) { f("name", 1, name); }
  };

  std::vector<Resource> resources;

  void fields(auto& f) { f("resources", 2, resources); }
};

// A 404 lists nothing. Null if the server did not tell.
template <class Listing>
std::optional<Listing> listing_in(const absl::StatusOr<Response>& result) {
  if (result.ok() && result->status == 404) return Listing{};
  if (!result.ok() || !result->ok()) return std::nullopt;
  absl::StatusOr<Listing> listing = decode<Listing>(*result);
  return listing.ok() ? std::optional(*std::move(listing)) : std::nullopt;
}

}  // namespace

Discovery::Discovery(Transport& transport, Clock& clock, const std::vector<std::string>& paths,
                     OnAnswer on_answer)
    : transport_(transport), clock_(clock), on_answer_(std::move(on_answer)) {
  for (const std::string& path : paths) {
    const size_t slash = path.rfind('/');
    wanted_[path.substr(0, slash)].insert(path.substr(slash + 1));
  }
  ask_for_groups();
}

void Discovery::ask_for_groups() {
  if (wanted_.empty()) return;
  failed_ = false;
  step_ = transport_.send({.path = "/apis", .timeout = kDiscoveryTimeout},
                          [this](const absl::StatusOr<Response>& result) { on_groups(result); });
}

void Discovery::on_groups(const absl::StatusOr<Response>& result) {
  const std::optional<GroupList> listing = listing_in<GroupList>(result);
  if (!listing) fail("/apis", result);
  for (const GroupList all = listing.value_or(GroupList{}); const GroupList::Group& group : all.groups) {
    for (const GroupList::Version& version : group.versions) {
      const std::string root = "/apis/" + version.group_version;
      if (!wanted_.contains(root)) continue;
      asking_[root] =
          transport_.send({.path = root, .timeout = kDiscoveryTimeout},
                          [this, root](const absl::StatusOr<Response>& reply) { on_resources(root, reply); });
    }
  }
  if (asking_.empty()) finish_round();
}

void Discovery::on_resources(const std::string& root, const absl::StatusOr<Response>& result) {
  const std::optional<ServedResources> listing = listing_in<ServedResources>(result);
  if (!listing) fail(root, result);
  for (const ServedResources all = listing.value_or(ServedResources{});
       const auto& resource : all.resources) {
    if (wanted_[root].erase(resource.name) == 0) continue;
    const std::string path = absl::StrCat(root, "/", resource.name);
    LOG_IF(INFO, reported_) << "The server now has " << resource_name(path);
    found_.insert(resource_name(path));
    on_answer_(path, true);
  }
  if (wanted_[root].empty()) wanted_.erase(root);
  asking_.erase(asking_.find(root));
  if (asking_.empty()) finish_round();
}

void Discovery::fail(const std::string& path, const absl::StatusOr<Response>& result) {
  failed_ = true;
  LOG_IF(WARNING, !std::exchange(warned_, true))
      << "Cannot discover the APIs under " << path << ", and will keep trying: " << describe(result);
}

void Discovery::finish_round() {
  // A server that is starting answers soon, and the start of scheduling waits for that.
  const bool urgent = failed_ && !reported_;
  step_ = clock_.after(urgent ? kDiscoveryPeriod / 4 : kDiscoveryPeriod, [this] { ask_for_groups(); });
  if (failed_) return;
  warned_ = false;
  if (!std::exchange(reported_, true)) report_absent();
}

void Discovery::report_absent() {
  std::set<std::string> absent;
  std::vector<std::string> paths;
  for (const auto& [root, resources] : wanted_) {
    for (const std::string& resource : resources) {
      std::string name = resource_name(paths.emplace_back(absl::StrCat(root, "/", resource)));
      if (!found_.contains(name)) absent.insert(std::move(name));
    }
  }
  LOG_IF(INFO, !absent.empty()) << "Doing without these APIs until the server has them: "
                                << absl::StrJoin(absent, ", ");
  for (const std::string& path : paths) on_answer_(path, false);
}

}  // namespace muster::kube
