#include "scheduler/binder/claim_edit.h"

#include <list>
#include <utility>

#include <absl/strings/str_cat.h>

namespace muster::binder {
namespace {

using kube::Json;

constexpr const char* kFenceAnnotation = "muster.scheduler/fence";
// Conflicts, server errors and refusals for want of a grant. The pauses add up to about ten seconds.
constexpr int kMaxSetbacks = 8;

std::string path_of(const ClaimRef& claim) {
  return absl::StrCat("/apis/resource.k8s.io/v1/namespaces/", kube::url_escape(claim.ns.text()),
                      "/resourceclaims/", kube::url_escape(claim.name.text()));
}

const std::string& version_of(const Json& claim) { return claim["metadata"]["resourceVersion"].as_string(); }

// Null if the reply says nothing of the claim, and a null Json if the claim is gone.
std::optional<Json> read_claim(const ClaimRef& ref, const Result& result) {
  if (!result.ok()) return std::nullopt;
  if (result->status == 404 && kube::refusal(*result).reason == "NotFound") return Json();
  if (!result->ok()) return std::nullopt;
  const absl::StatusOr<Json> claim = Json::parse(result->body);
  if (!claim.ok() || version_of(*claim).empty()) return std::nullopt;
  return (*claim)["metadata"]["uid"].as_string() == ref.uid.text() ? *claim : Json();
}

}  // namespace

ClaimEdit::ClaimEdit(ClaimDesk& desk, ClaimRef claim, Decide decide, OnDone on_done)
    : desk_(desk), claim_(std::move(claim)), decide_(std::move(decide)), on_done_(std::move(on_done)) {
  std::list<ClaimEdit*>& line = desk_.lines[claim_.uid];
  line.push_back(this);
  if (line.size() == 1) read();
}

void ClaimEdit::leave_line() {
  if (!std::exchange(in_line_, false)) return;
  std::list<ClaimEdit*>& line = desk_.lines.at(claim_.uid);
  const bool was_first = line.front() == this;
  line.remove(this);
  if (line.empty()) {
    desk_.lines.erase(claim_.uid);
  } else if (was_first) {
    line.front()->read_after(absl::ZeroDuration());
  }
}

Json ClaimEdit::fence(const Json& claim) {
  Json patch;
  patch["metadata"]["annotations"][kFenceAnnotation] = version_of(claim);
  return patch;
}

void ClaimEdit::read() {
  writing_over_.clear();
  pending_ = desk_.transport.send({.path = path_of(claim_)}, [this](const Result& result) { hear(result); });
}

void ClaimEdit::read_after(absl::Duration pause) {
  pending_ = desk_.clock.after(pause, [this] { read(); });
}

void ClaimEdit::write(const Json& claim, Json patch) {
  const bool to_status = patch.members().contains("status");
  writing_over_ = version_of(claim);
  patch["metadata"]["resourceVersion"] = writing_over_;
  pending_ = desk_.transport.send({.method = "PATCH",
                                   .path = path_of(claim_) + (to_status ? "/status" : ""),
                                   .content_type = kube::kMergePatch,
                                   .body = patch.dump()},
                                  [this](const Result& result) { hear(result); });
}

void ClaimEdit::hear(const Result& result) {
  if (const std::optional<Json> claim = read_claim(claim_, result)) {
    // Something, such as a webhook, undoes the write. Without a limit this would never end.
    if (!writing_over_.empty() && version_of(*claim) == writing_over_) {
      return finish(absl::AbortedError("the API server accepted a change and did not keep it"));
    }
    return consider(*claim);
  }
  const Reply reply = classify(result);
  if (reply == Reply::kAway) return read_after(pause_after(result, outages_++));
  const bool unknown = reply == Reply::kUnknown || reply == Reply::kAccepted;
  if (unknown && !writing_over_.empty()) in_doubt_ = writing_over_;
  if (reply == Reply::kDenied || ++setbacks_ > kMaxSetbacks) {
    gave_up_ = absl::AbortedError(kube::describe(result));
    // A doubt is pursued for as long as the server may still settle it.
    if (in_doubt_.empty() || reply == Reply::kDenied || reply == Reply::kForbidden) return finish(gave_up_);
  }
  read_after(result.ok() && result->status == 409 ? absl::ZeroDuration()
                                                  : pause_after(result, setbacks_ - 1));
}

void ClaimEdit::consider(const Json& claim) {
  if (!in_doubt_.empty() && version_of(claim) == in_doubt_) return write(claim, fence(claim));
  in_doubt_.clear();
  if (!gave_up_.ok()) return finish(gave_up_);
  Patch patch = decide_(claim);
  if (!patch.ok() || patch->is_null()) return finish(patch.status());
  write(claim, *std::move(patch));
}

void ClaimEdit::finish(const absl::Status& status) {
  leave_line();
  std::exchange(on_done_, nullptr)(absl::Status(status));
}

}  // namespace muster::binder
