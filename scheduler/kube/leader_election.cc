#include "scheduler/kube/leader_election.h"

#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include <absl/log/check.h>
#include <absl/log/log.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "scheduler/kube/wire.h"

namespace muster::kube {
namespace {

// A standby may have no permission to watch the Lease, so how often it reads it sets the length of a
// handover.
constexpr int kLooksPerPeriod = 4;

const std::string& holder_of(const Json& lease) { return lease["spec"]["holderIdentity"].as_string(); }

// The Lease in a successful reply, or null.
Json lease_in(const absl::StatusOr<Response>& result) {
  if (!result.ok() || !result->ok()) return nullptr;
  const Json lease = decode<Json>(*result).value_or(nullptr);
  return lease["metadata"]["resourceVersion"].is_null() ? nullptr : lease;
}

bool has_status(const absl::StatusOr<Response>& result, int status) {
  return result.ok() && result->status == status;
}

std::string lease_label(const ElectionSettings& settings) {
  return absl::CEscape(absl::StrCat("Lease ", settings.lease_namespace, "/", settings.lease_name));
}

}  // namespace

absl::Status ElectionSettings::validate() const {
  if (lease_name.empty() || lease_namespace.empty() || identity.empty()) {
    return absl::InvalidArgumentError("leader election needs a Lease name, a namespace and an identity");
  }
  if (retry_period <= absl::ZeroDuration())
    return absl::InvalidArgumentError("the retry period must be above zero");
  if (renew_deadline <= 1.2 * retry_period) {
    return absl::InvalidArgumentError("the renew deadline must be more than 1.2 times the retry period");
  }
  if (lease_duration <= renew_deadline) {
    return absl::InvalidArgumentError("the lease duration must be longer than the renew deadline");
  }
  return absl::OkStatus();
}

std::string unique_identity() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::random_device random;
  return absl::StrCat(host.data(), "_", absl::Hex(random(), absl::kZeroPad8),
                      absl::Hex(random(), absl::kZeroPad8));
}

LeaderElection::LeaderElection(Transport& transport, Clock& clock, ElectionSettings settings,
                               Callback on_elected, Callback on_lost)
    : transport_(transport),
      clock_(clock),
      settings_(std::move(settings)),
      on_elected_(std::move(on_elected)),
      on_lost_(std::move(on_lost)) {
  CHECK_OK(settings_.validate());
  attempt();
}

bool LeaderElection::is_leader() const { return leading_until_ && clock_.elapsed() < *leading_until_; }

Request LeaderElection::lease_request(const char* method, const Json& body) const {
  // Half the deadline leaves time for another try after a request that hangs.
  Request request{.method = method,
                  .path = absl::StrCat("/apis/coordination.k8s.io/v1/namespaces/",
                                       url_escape(settings_.lease_namespace), "/leases"),
                  .body = body.is_null() ? "" : body.dump(),
                  .timeout = settings_.renew_deadline / 2};
  if (request.method != "POST") absl::StrAppend(&request.path, "/", url_escape(settings_.lease_name));
  return request;
}

void LeaderElection::attempt() {
  if (leading_until_ && !is_leader()) return lose();
  lease_is_fresh_ ? write(lease_, /*create=*/false) : read();
}

void LeaderElection::attempt_later() {
  step_ = clock_.after(settings_.retry_period, [this] { attempt(); });
}

void LeaderElection::read() {
  step_ = transport_.send(lease_request("GET"),
                          [this](const absl::StatusOr<Response>& result) { on_read(result); });
}

void LeaderElection::on_read(const absl::StatusOr<Response>& result) {
  if (leading_until_ && !is_leader()) return lose();
  if (has_status(result, 404)) {
    const Json metadata =
        Json::Object{{"name", settings_.lease_name}, {"namespace", settings_.lease_namespace}};
    return write(
        Json::Object{{"apiVersion", "coordination.k8s.io/v1"}, {"kind", "Lease"}, {"metadata", metadata}},
        /*create=*/true);
  }
  const Json lease = lease_in(result);
  if (lease.is_null()) {
    report(result);
    return attempt_later();
  }
  observe(lease);
  if (holder_of(lease).empty() || holder_of(lease) == settings_.identity)
    return write(lease, /*create=*/false);
  if (leading_until_) return lose();

  // The holder's renewTime comes from another clock, so only how long we have seen no change counts.
  const absl::Duration left =
      observed_at_ + absl::Seconds(lease["spec"]["leaseDurationSeconds"].as_int()) - clock_.elapsed();
  if (left <= absl::ZeroDuration()) return write(lease, /*create=*/false);
  reported_status_.reset();
  step_ = clock_.after(std::min(left, settings_.retry_period / kLooksPerPeriod), [this] { attempt(); });
}

void LeaderElection::observe(Json lease) {
  if (std::as_const(lease)["spec"] != std::as_const(lease_)["spec"]) observed_at_ = clock_.elapsed();
  const std::string& holder = holder_of(lease);
  LOG_IF(INFO, holder != holder_of(lease_) && !holder.empty() && holder != settings_.identity)
      << lease_label(settings_) << " is held by " << absl::CEscape(holder);
  lease_ = std::move(lease);
}

// Changes only the election's fields, so that labels, owners and newer fields survive.
void LeaderElection::write(Json lease, bool create) {
  const std::string now = format_micro_time(clock_.now());
  Json& spec = lease["spec"];
  if (holder_of(lease) != settings_.identity) {
    spec["holderIdentity"] = settings_.identity;
    spec["acquireTime"] = now;
    spec["leaseTransitions"] = create ? 0 : spec["leaseTransitions"].as_int() + 1;
  }
  spec["renewTime"] = now;
  spec["leaseDurationSeconds"] = absl::ToInt64Seconds(absl::Ceil(settings_.lease_duration, absl::Seconds(1)));
  may_hold_ = true;
  step_ = transport_.send(lease_request(create ? "POST" : "PUT", lease),
                          [this, sent_at = clock_.elapsed()](const absl::StatusOr<Response>& result) {
                            on_written(result, sent_at);
                          });
}

void LeaderElection::on_written(const absl::StatusOr<Response>& result, absl::Duration sent_at) {
  if (leading_until_ && !is_leader()) return lose();
  Json lease = lease_in(result);
  const bool was_fresh = std::exchange(lease_is_fresh_, !lease.is_null());
  if (lease.is_null()) {
    const bool outrun = has_status(result, 409);
    if (outrun && was_fresh) return read();
    if (!outrun) report(result);
    return attempt_later();
  }
  observe(std::move(lease));
  reported_status_.reset();
  attempt_later();

  // The others started their count no sooner than the request left, however late its reply came.
  const absl::Duration until = sent_at + settings_.renew_deadline;
  if (until <= clock_.elapsed()) return;
  deadline_ = clock_.after(until - clock_.elapsed(), [this] { lose(); });
  if (std::exchange(leading_until_, until)) return;
  LOG(INFO) << "Became the leader on " << lease_label(settings_) << " as "
            << absl::CEscape(settings_.identity);
  std::exchange(on_elected_, nullptr)();
}

void LeaderElection::report(const absl::StatusOr<Response>& result) {
  const int status = result.ok() ? result->status : 0;
  if (std::exchange(reported_status_, status) == status) return;
  if (status == 403) {
    LOG(ERROR) << "Cannot use " << lease_label(settings_)
               << ": muster needs permission to get, create and update leases.coordination.k8s.io there, or "
                  "--leader-elect=false. "
               << describe(result);
  } else {
    LOG(WARNING) << "Cannot use " << lease_label(settings_) << ", and will keep trying: " << describe(result);
  }
}

void LeaderElection::lose() {
  LOG(ERROR) << "Lost " << lease_label(settings_) << ": "
             << (is_leader() ? "another process holds it"
                             : "it was not renewed in " + absl::FormatDuration(settings_.renew_deadline));
  leading_until_.reset();
  step_.reset();
  deadline_.reset();
  std::exchange(on_lost_, nullptr)();
}

void LeaderElection::release(Callback done) {
  on_released_ = std::move(done);
  leading_until_.reset();
  step_.reset();
  deadline_ =
      clock_.after(may_hold_ ? settings_.retry_period : absl::ZeroDuration(), [this] { finish_release(); });
  if (may_hold_) vacate();
}

// Reads first, since a renewal may have been in flight.
void LeaderElection::vacate() {
  step_ = transport_.send(lease_request("GET"), [this](const absl::StatusOr<Response>& found) {
    Json lease = lease_in(found);
    if (holder_of(lease) != settings_.identity) return finish_release();
    lease["spec"]["holderIdentity"] = "";
    lease["spec"]["leaseDurationSeconds"] = 1;
    lease["spec"]["renewTime"] = format_micro_time(clock_.now());
    step_ = transport_.send(lease_request("PUT", lease), [this](const absl::StatusOr<Response>& written) {
      if (has_status(written, 409)) return vacate();
      LOG_IF(INFO, has_status(written, 200)) << "Released " << lease_label(settings_);
      finish_release();
    });
  });
}

void LeaderElection::finish_release() {
  step_.reset();
  deadline_.reset();
  std::exchange(on_released_, nullptr)();
}

}  // namespace muster::kube
