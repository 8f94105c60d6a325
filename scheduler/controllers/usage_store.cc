#include "scheduler/controllers/usage_store.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <absl/log/log.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "scheduler/kube/json.h"
#include "scheduler/kube/wire.h"

namespace muster {
namespace {

constexpr const char* kUsageKey = "usage.json";
constexpr int kUsageVersion = 1;
constexpr size_t kMaxUsageResources = 256;
constexpr double kLargestUse = 1e30;  // Far above any cluster, and far below where sums overflow.
constexpr absl::Duration kUsagePatience = absl::Seconds(2);
constexpr absl::Duration kUsagePause = absl::Seconds(4);
// After this, what the engine has gathered itself is worth more than what was saved.
constexpr absl::Duration kLatestRestore = absl::Minutes(5);

struct WireUsageVersion {
  int version = 0;

  void fields(auto& f) { f("version", 0, version); }
};

struct WireUsage {
  std::optional<absl::Time> at;
  std::map<std::string, std::map<std::string, double>> queues;

  void fields(auto& f) {
    f("at", 0, at);
    f("queues", 0, queues);
  }
};

struct WireUsageConfigMap {
  kube::StringMap data;

  void fields(auto& f) { f("data", 2, data); }
};

// A proxy's 404 carries no Status, and proves nothing.
bool is_missing(const absl::StatusOr<kube::Response>& result) {
  return result.ok() && result->status == 404 && kube::refusal(*result).reason == "NotFound";
}

}  // namespace

std::string format_usage(const RecentUse& use) {
  using Entry = decltype(use.by_queue)::value_type;
  std::vector<const Entry*> heaviest_first;
  heaviest_first.reserve(use.by_queue.size());
  for (const Entry& entry : use.by_queue) heaviest_first.push_back(&entry);
  std::ranges::stable_sort(heaviest_first, std::greater(), [](const Entry* entry) {
    double gpus = 0;
    for (const Name& gpu : kGpuResources) gpus += entry->second[gpu];
    return std::pair(gpus, entry->second[kCpu]);
  });

  kube::Json json = kube::Json::Object{
      {"version", kUsageVersion}, {"at", kube::format_micro_time(use.at)}, {"queues", kube::Json::Object{}}};
  size_t bytes = json.dump().size();
  for (const Entry* entry : heaviest_first) {
    kube::Json amounts = kube::Json::Object{};
    for (const auto& [resource, amount] : entry->second) {
      if (amount > 0 && amounts.members().size() < kMaxUsageResources) amounts[resource.text()] = amount;
    }
    bytes += kube::Json(entry->first.text()).dump().size() + amounts.dump().size() + 2;
    if (bytes > kMaxUsageBytes) break;
    json["queues"][entry->first.text()] = std::move(amounts);
  }
  return json.dump();
}

absl::StatusOr<RecentUse> parse_usage(std::string_view text) {
  const absl::StatusOr<WireUsageVersion> head = kube::decode_json<WireUsageVersion>(text);
  if (!head.ok()) return head.status();
  if (head->version != kUsageVersion) {
    return absl::InvalidArgumentError(
        absl::StrCat("version: must be ", kUsageVersion, ", not ", head->version));
  }
  const absl::StatusOr<WireUsage> wire = kube::decode_json<WireUsage>(text);
  if (!wire.ok()) return wire.status();
  if (!wire->at) return absl::InvalidArgumentError("at: a time is required");
  RecentUse use{.at = *wire->at};
  for (const auto& [queue, amounts] : wire->queues) {
    if (amounts.size() > kMaxUsageResources) {
      return absl::InvalidArgumentError(
          absl::StrCat("queues.", queue, ": lists more than ", kMaxUsageResources, " resources"));
    }
    for (const auto& [resource, amount] : amounts) {
      if (amount < 0 || amount > kLargestUse) {
        return absl::InvalidArgumentError(
            absl::StrCat("queues.", queue, ".", resource, ": must be from 0 to ", kLargestUse));
      }
      use.by_queue[Name(queue)].set(Name(resource), amount);
    }
  }
  return use;
}

UsageStore::UsageStore(kube::Transport& transport, kube::Clock& clock, std::string ns, std::string name,
                       Callbacks callbacks)
    : transport_(transport),
      clock_(clock),
      ns_(std::move(ns)),
      name_(std::move(name)),
      callbacks_(std::move(callbacks)),
      began_(clock.elapsed()) {
  read();
}

void UsageStore::save(RecentUse use) {
  if (draining_) return;
  unsaved_ = std::move(use);
  write_if_due();
}

void UsageStore::drain(kube::Callback done) {
  draining_ = true;
  drained_ = std::move(done);
  if (writing_) return;
  resting_ = false;
  step_ = clock_.after(absl::ZeroDuration(), [this] { write_if_due(); });
}

std::string UsageStore::collection() const {
  return absl::StrCat("/api/v1/namespaces/", kube::url_escape(ns_), "/configmaps");
}

void UsageStore::read() {
  kube::Request request{.path = absl::StrCat(collection(), "/", kube::url_escape(name_))};
  if (callbacks_.ready) request.timeout = kUsagePatience;
  step_ = transport_.send(std::move(request), [this](const Result& result) { on_read(result); });
}

void UsageStore::on_read(const Result& result) {
  const bool found = result.ok() && result->ok();
  has_read_ = found || is_missing(result);
  if (found && clock_.elapsed() - began_ < kLatestRestore) take_in(*result);
  if (has_read_) {
    write_if_due();
  } else {
    complain("get", result);
    step_ = clock_.after(kUsagePause, [this] { read(); });
  }
  if (const auto ready = std::exchange(callbacks_.ready, nullptr)) ready();
}

void UsageStore::take_in(const kube::Response& response) {
  absl::StatusOr<WireUsageConfigMap> object = kube::decode<WireUsageConfigMap>(response);
  // An administrator may create it empty, so as to grant no `create`.
  if (object.ok() && !object->data.contains(kUsageKey)) return;
  absl::StatusOr<RecentUse> use = object.ok() ? parse_usage(object->data[kUsageKey]) : object.status();
  if (!use.ok()) {
    LOG(WARNING) << "Ignoring the past use in ConfigMap " << ns_ << "/" << name_ << ": " << kUsageKey << ": "
                 << absl::CEscape(use.status().message().substr(0, 300));
    return;
  }
  LOG(INFO) << "Read the past use of " << use->by_queue.size() << " queue(s) from ConfigMap " << ns_ << "/"
            << name_;
  use->at = std::min(use->at, clock_.now());  // The last leader's clock may be ahead.
  unsaved_.reset();                           // It was gathered without this.
  callbacks_.restore(*std::move(use));
}

void UsageStore::write_if_due() {
  if (writing_ || resting_) return;
  if (has_read_ && unsaved_ && callbacks_.still_leading()) {
    in_flight_ = std::exchange(unsaved_, std::nullopt);
    write(/*create=*/false);
  } else if (drained_) {
    std::exchange(drained_, nullptr)();
  }
}

void UsageStore::write(bool create) {
  kube::Json body = kube::Json::Object{{"data", kube::Json::Object{{kUsageKey, format_usage(*in_flight_)}}}};
  if (create) body["metadata"]["name"] = name_;
  writing_ = true;
  step_ = transport_.send(
      {.method = create ? "POST" : "PATCH",
       .path = create ? collection() : absl::StrCat(collection(), "/", kube::url_escape(name_)),
       .content_type = create ? kube::kJson : kube::kMergePatch,
       .body = body.dump(),
       .timeout = draining_ ? kUsagePatience : kUsagePause},
      [this, create](const Result& result) {
        if (!create && is_missing(result) && callbacks_.still_leading()) return write(true);
        if (!result.ok() || !result->ok()) complain(create ? "create" : "patch", result);
        on_written(result);
      });
}

void UsageStore::on_written(const Result& result) {
  writing_ = false;
  if (result.ok() && result->ok()) {
    LOG_IF(INFO, std::exchange(logged_status_, std::nullopt).has_value())
        << "Can now keep past use in ConfigMap " << ns_ << "/" << name_;
  } else if (!unsaved_ && !draining_) {
    unsaved_ = std::move(in_flight_);
  }
  in_flight_.reset();
  if (draining_) return write_if_due();
  resting_ = true;
  step_ = clock_.after(kUsagePause, [this] {
    resting_ = false;
    write_if_due();
  });
}

void UsageStore::complain(std::string_view verb, const Result& result) {
  const int status = result.ok() ? result->status : 0;
  if (std::exchange(logged_status_, status) == status) return;
  LOG(WARNING) << "Past use will not survive a restart until muster can " << verb << " ConfigMap " << ns_
               << "/" << name_ << (status == 403 ? " (grant get, create and patch on configmaps there)" : "")
               << ": " << kube::describe(result);
}

}  // namespace muster
