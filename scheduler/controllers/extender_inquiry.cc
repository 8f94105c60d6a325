#include "scheduler/controllers/extender_inquiry.h"

#include <algorithm>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>

namespace muster::extender {
namespace {

// An extender scores from 0 to 10, and a plugin to 100.
constexpr int kPointsPerScore = 10;
constexpr int64_t kMostPoints = 100'000'000;
// Reasons that name their node would make a message as long as the cluster.
constexpr size_t kMostReasons = 8;

}  // namespace

Inquiry::Inquiry(kube::Transport& api, std::list<Link>& links, const NodeTexts& node_texts,
                 Consultation question, std::function<void(ExtenderAnswer)> on_done)
    : api_(api),
      node_texts_(node_texts),
      question_(std::move(question)),
      on_done_(std::move(on_done)),
      nodes_(*question_.nodes) {
  std::list<Step> scoring;
  ExtenderSet bit = 1;
  for (Link& link : links) {
    const ExtenderConfig& config = link.config;
    if ((question_.relieved & bit) != 0) relieved_.insert(&link);
    if ((question_.extenders & std::exchange(bit, bit << 1)) == 0) continue;
    if (!question_.victims.empty() && !config.preempt_verb.empty()) {
      steps_.emplace_back(&link, &Inquiry::preempt);
    } else if (!config.filter_verb.empty()) {
      steps_.emplace_back(&link, &Inquiry::filter);
    }
    if (!config.prioritize_verb.empty()) scoring.emplace_back(&link, &Inquiry::prioritize);
  }
  steps_.splice(steps_.end(), scoring);
  fetch_pods();
}

// muster keeps only the fields that it reads, and an extender is owed the whole pod.
void Inquiry::fetch_pods() {
  if (pods_.size() > question_.victims.size()) return next();
  const PodRef& pod = pods_.empty() ? question_.pod : question_.victims[pods_.size() - 1];
  const std::string path = absl::StrCat("/api/v1/namespaces/", kube::url_escape(pod.ns.text()), "/pods/",
                                        kube::url_escape(pod.name));
  pending_ = api_.send({.path = path}, [this, &pod](const Result& result) {
    kube::Json object =
        result.ok() && result->ok() ? kube::Json::parse(result->body).value_or(nullptr) : nullptr;
    if (std::as_const(object)["metadata"]["uid"].as_string() != pod.uid) {
      // A victim that has gone is as good as evicted.
      if (pods_.empty() || !result.ok() || !(result->ok() || result->status == 404))
        return finish(
            absl::StrCat("muster could not read a pod for the extenders: ", kube::describe(result), "."));
      object = kube::Json::Object{{"metadata", kube::Json::Object{{"uid", pod.uid}}}};
    }
    pods_.push_back(as_cached(object));
    fetch_pods();
  });
}

void Inquiry::next() {
  // One node needs no score.
  if (steps_.empty() || nodes_.empty() || (steps_.front().ask == &Inquiry::prioritize && nodes_.size() == 1))
    return finish();
  const Step step = steps_.front();
  steps_.pop_front();
  (this->*step.ask)(*step.link);
}

void Inquiry::call(Link& link, const std::string& verb, std::string body,
                   std::function<absl::Status(const Result&)> take, bool needed) {
  pending_ = link.transport.send(
      link.post(verb, std::move(body)),
      [this, &link, &verb, needed, take = std::move(take)](const Result& result) {
        const absl::Status status = take(result);
        if (status.ok()) return next();
        std::string error =
            absl::StrCat("extender ", link.config.peer.url, "/", verb, " failed: ", status.message(), ".");
        const bool passed_over = !needed || link.config.ignorable;
        LOG_EVERY_N_SEC(WARNING, 10) << (passed_over ? "Going on, though " : "Pods wait, because ") << error;
        passed_over ? next() : finish(std::move(error));
      });
}

// A node that the other watch has yet to show is asked about the next time.
std::string Inquiry::about_nodes(const Link& link) {
  std::erase_if(nodes_, [&](const Name& node) {
    if (link.config.caches_nodes || node_texts_.contains(node)) return false;
    if (question_.evicts) reject(node, link, "it could not be shown the node");
    return true;
  });
  return node_arguments(pods_.front(), nodes_, link.config.caches_nodes ? nullptr : &node_texts_);
}

void Inquiry::reject(const Name& node, const Link& link, std::string_view reason) {
  const std::string plain = absl::StrCat("node(s) were rejected by extender ", link.config.peer.url);
  const Name phrase(reason.empty() ? plain : absl::StrCat(plain, " (", reason, ")"));
  if (reasons_.size() < kMostReasons) reasons_.insert(phrase);
  advice_.rejected[node] = reasons_.contains(phrase) ? phrase : Name(plain);
}

void Inquiry::filter(Link& link) {
  call(link, link.config.filter_verb, about_nodes(link), [this, &link](const Result& result) {
    absl::StatusOr<Filtered> filtered = read_filtered(result, link.config.caches_nodes);
    if (!filtered.ok()) return filtered.status();
    std::erase_if(nodes_, [&](const Name& node) {
      const Filtered::Failure& failure = filtered->failures[node];
      // The extender still sees the victims, and may object only to what they hold.
      if (filtered->kept.contains(node) || (relieved_.contains(&link) && !failure.unresolvable)) return false;
      reject(node, link, failure.reason);
      return true;
    });
    return absl::OkStatus();
  });
}

// As in kube-scheduler, no pod waits for want of a score.
void Inquiry::prioritize(Link& link) {
  auto take = [this, &link](const Result& result) {
    auto scores = read_scores(result);
    if (!scores.ok()) return scores.status();
    for (const Name& node : nodes_) {
      const Int128 points =
          advice_.accepted[node] + Int128{(*scores)[node]} * link.config.weight * kPointsPerScore;
      advice_.accepted[node] = static_cast<int64_t>(std::clamp<Int128>(points, -kMostPoints, kMostPoints));
    }
    return absl::OkStatus();
  };
  call(link, link.config.prioritize_verb, about_nodes(link), take, false);
}

void Inquiry::preempt(Link& link) {
  const std::string body =
      preempt_arguments(pods_.front(), nodes_.front(), std::span(pods_).subspan(1), link.config.caches_nodes);
  call(link, link.config.preempt_verb, body, [this, &link](const Result& result) {
    const auto uids = read_victims(result, nodes_.front());
    if (!uids.ok()) return uids.status();
    auto is_chosen = [&](const std::string& uid) {
      return std::ranges::contains(question_.victims, uid, &PodRef::uid);
    };
    // One that it has struck from the list is spared, unless it is leaving anyway.
    auto is_struck = [&](const kube::Json& victim) {
      const kube::Json& metadata = victim["metadata"];
      return !metadata["name"].as_string().empty() && metadata["deletionTimestamp"].as_string().empty() &&
             !std::ranges::contains(**uids, metadata["uid"].as_string());
    };
    if (*uids && std::ranges::all_of(**uids, is_chosen) &&
        std::ranges::none_of(std::span(pods_).subspan(1), is_struck))
      return absl::OkStatus();
    reject(nodes_.front(), link, *uids ? "it wants other pods evicted" : "for preemption");
    nodes_.clear();
    return absl::OkStatus();
  });
}

void Inquiry::finish(std::string error) {
  if (!error.empty()) {
    advice_ = {.error = std::move(error)};
  } else {
    for (const Name& node : nodes_) advice_.accepted.try_emplace(node, 0);
  }
  std::exchange(on_done_, nullptr)(ExtenderAnswer::to(question_, std::move(advice_)));
}

}  // namespace muster::extender
