#include "scheduler/controllers/object_statuses.h"

#include <algorithm>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>

namespace muster {
namespace {

constexpr absl::Duration kFiguresPeriod = absl::Seconds(5);
constexpr absl::Duration kAcceptancePeriod = absl::Milliseconds(500);
constexpr int kRestPerSurvey = 50;
constexpr absl::Duration kStatusWriteGap = absl::Milliseconds(50);

kube::Json accepted_condition(const ObjectReport& report, const kube::Json& shown, absl::Time now) {
  const char* status = report.fault.empty() ? "True" : "False";
  kube::Json since = kube::format_time(now);
  for (const kube::Json& condition : shown["conditions"].items()) {
    if (condition["type"] == "Accepted" && condition["status"] == status)
      since = condition["lastTransitionTime"];
  }
  return kube::Json::Object{{"type", "Accepted"},
                            {"status", status},
                            {"reason", report.fault.empty() ? "Accepted" : "Invalid"},
                            {"message", report.fault},
                            {"observedGeneration", report.generation},
                            {"lastTransitionTime", since}};
}

// A merge patch of the status. Null if `shown` says all that the report does.
kube::Json status_patch(const ObjectReport& report, const kube::Json& shown, absl::Time now) {
  kube::Json::Object status = report.figures;
  status["observedGeneration"] = report.generation;
  status["conditions"] = kube::Json::Array{accepted_condition(report, shown, now)};
  if (std::ranges::all_of(status, [&](const auto& field) { return shown[field.first] == field.second; }))
    return nullptr;
  for (auto& [name, value] : status) {
    for (const auto& [key, old] : shown[name].members()) {
      if (!value.members().contains(key)) value[key] = nullptr;
    }
  }
  return kube::Json::Object{{"metadata", kube::Json::Object{{"uid", report.uid}}},
                            {"status", std::move(status)}};
}

}  // namespace

ObjectStatuses::ObjectStatuses(kube::Transport& transport, kube::Clock& clock, const ConfigWatch& watch,
                               std::function<void()> survey, std::function<bool()> may_write)
    : transport_(transport),
      clock_(clock),
      watch_(watch),
      survey_(std::move(survey)),
      may_write_(std::move(may_write)) {}

void ObjectStatuses::touch(bool spec_changed) {
  const absl::Duration period = spec_changed ? kAcceptancePeriod : kFiguresPeriod;
  if ((watch_.objects().empty() && !spec_changed) || (survey_after_ && *survey_after_ <= period)) return;
  survey_after_ = period;
  plan_survey();
}

void ObjectStatuses::plan_survey() {
  if (surveying_ || !survey_after_) return;
  const absl::Duration due = surveyed_at_ + std::max(*survey_after_, kRestPerSurvey * survey_took_);
  next_survey_ = clock_.after(std::max(due - clock_.elapsed(), absl::ZeroDuration()), [this] {
    survey_after_.reset();
    surveying_ = true;
    survey_();
  });
}

void ObjectStatuses::want(ObjectReports reports, absl::Duration took) {
  surveying_ = false;
  surveyed_at_ = clock_.elapsed();
  survey_took_ = took;
  plan_survey();
  std::erase_if(written_, [&](const auto& entry) { return !reports.contains(entry.first); });
  unwritten_ = std::move(reports);
  if (!writing_) write_next();
}

// Goes round the objects, so that those whose figures keep changing starve no other.
void ObjectStatuses::write_next() {
  writing_ = false;
  while (!unwritten_.empty() && may_write_()) {
    const auto next = unwritten_.upper_bound(last_key_);
    const auto entry = unwritten_.extract(next != unwritten_.end() ? next : unwritten_.begin());
    const ConfigKey& key = last_key_ = entry.key();
    const ObjectReport& report = entry.mapped();
    const auto object = watch_.objects().find(key);
    if (object == watch_.objects().end() || object->second.metadata.uid != report.uid ||
        written_[key] == report)
      continue;
    const kube::Json patch = status_patch(report, object->second.status, clock_.now());
    if (patch.is_null()) {
      written_[key] = report;
      continue;
    }
    writing_ = true;
    write_step_ = transport_.send({.method = "PATCH",
                                   .path = absl::StrCat(collection_path(key.first), "/",
                                                        kube::url_escape(key.second.text()), "/status"),
                                   .content_type = kube::kMergePatch,
                                   .body = patch.dump()},
                                  std::bind_front(&ObjectStatuses::on_written, this, key, report));
    return;
  }
}

void ObjectStatuses::on_written(const ConfigKey& key, const ObjectReport& report,
                                const absl::StatusOr<kube::Response>& result) {
  const int status = result.ok() ? result->status : 0;
  const bool is_gone = status == 404 || status == 409;
  const bool done = is_gone || (result.ok() && result->ok());
  if (done) {
    written_[key] = report;
  } else {
    unwritten_.try_emplace(key, report);
    LOG_IF(WARNING, !complained_) << "Cannot write the status of " << kind_name(key.first) << " "
                                  << key.second << ", and will keep trying: " << kube::describe(result);
  }
  complained_ = !done;
  write_step_ = clock_.after(done ? kStatusWriteGap : kFiguresPeriod, [this] { write_next(); });
}

}  // namespace muster
