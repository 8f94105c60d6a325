#include "scheduler/server/explanation_views.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "scheduler/explain/html.h"
#include "scheduler/server/queue_views.h"
#include "scheduler/server/terminal.h"

namespace muster {
namespace {

using explain::Explanation;
using html::counted;
using kube::Json;

Json array_of(const auto& items, auto convert) {
  Json::Array array;
  for (const auto& item : items) array.emplace_back(convert(item));
  return array;
}

std::string_view state_name(Explanation::State state) {
  constexpr std::array<std::string_view, 4> kNames = {"Waiting", "Starting", "Bound", "Ended"};
  return kNames[std::to_underlying(state)];
}

Json diagnosis_json(const explain::Diagnosis& diagnosis) {
  auto rejection = [](const explain::Rejection& r) {
    return Json::Object{{"plugin", r.plugin}, {"reason", r.reason}, {"nodes", r.nodes}};
  };
  auto miss = [](const explain::NearMiss& m) {
    return Json::Object{{"node", m.node.text()}, {"reasons", array_of(m.reasons, std::identity())}};
  };
  return Json::Object{{"pod", diagnosis.pod},
                      {"membersThatFit", diagnosis.members_that_fit},
                      {"total", diagnosis.nodes},
                      {"fit", diagnosis.nodes_that_fit},
                      {"rejections", array_of(diagnosis.rejections, rejection)},
                      {"nearestMisses", array_of(diagnosis.misses, miss)}};
}

Json remedy_json(const explain::Remedy& remedy) {
  auto step = [](const explain::Step& s) {
    return Json::Object{{"kind", s.kind},
                        {"object", text_or_null(s.object)},
                        {"key", text_or_null(s.key)},
                        {"value", text_or_null(s.value)},
                        {"text", s.text}};
  };
  return Json::Object{{"steps", array_of(remedy.steps, step)},
                      {"evictions", remedy.evictions},
                      {"triedWithOthersWaiting", remedy.with_rivals}};
}

Json scores_json(const explain::NodeScores& scores) {
  auto part = [](const explain::NodeScores::Part& p) {
    return Json::Object{{"plugin", p.plugin}, {"score", p.score}, {"weight", p.weight}};
  };
  return Json::Object{
      {"node", scores.node.text()}, {"total", scores.total}, {"plugins", array_of(scores.parts, part)}};
}

// Paragraphs, each a title and indented lines.
class Sections {
 public:
  void title(const auto&... parts) {
    absl::StrAppend(&text_, text_.empty() ? "" : "\n", for_terminal(absl::StrCat(parts...)), "\n");
  }
  void line(const auto&... parts) {
    absl::StrAppend(&text_, "  ", for_terminal(absl::StrCat(parts...)), "\n");
  }
  // Its cells are escaped already.
  void table(std::string_view lines) {
    for (const auto row : std::views::split(lines.substr(0, lines.size() - 1), '\n'))
      absl::StrAppend(&text_, "  ", std::string_view(row), "\n");
  }
  std::string take() && { return std::move(text_); }

 private:
  std::string text_;
};

void write_state(const Explanation& e, Sections& out) {
  using enum Explanation::State;
  const std::string pod =
      absl::StrCat("Pod ", e.pod.ns, "/", e.pod.name, e.gang.empty() ? "" : " of gang ", e.gang);
  const std::string age =
      absl::FormatDuration(absl::Trunc(std::max(e.age, absl::Seconds(1)), absl::Seconds(1)));
  if (e.state == kWaiting) out.title(pod, " has waited for ", age, ".");
  if (e.state == kStarting)
    out.title(pod,
              " needs no change: it starts at its next turn, or once the pods that are leaving have gone.");
  if (e.state == kBound)
    out.title(pod, e.planned ? " is planned for node " : " is on node ", e.node,
              e.planned ? ", and is not bound: its binding is on the way, or this is a dry run." : ".");
  if (e.state == kEnded) out.title(pod, " has ended or is being deleted.");
  if (e.wait) out.line(reason_name(e.wait->reason), ": ", e.wait->message);
  if (const Headcount& m = e.members; !e.gang.empty() && m.placed + m.unplaced + m.succeeded > 0) {
    out.line("Members: ", m.placed, " bound, ", m.unplaced - m.gated, " waiting, ", m.gated, " gated, ",
             m.succeeded, " succeeded. The minimum is ", m.minimum > 0 ? absl::StrCat(m.minimum) : "unknown",
             ".");
  }
  if (e.other_gangs > 0)
    out.line("The same name stands for ", counted(e.other_gangs, "other gang"),
             ". Ask about a pod to see one.");
}

void write_remedies(const Explanation& e, Sections& out) {
  if (!e.diagnosis) return;
  out.title(e.remedies.empty()
                ? (e.complete ? "No change that muster tries would start it." : "No change was found.")
            : e.remedies.size() == 1 ? "This would start it:"
                                     : "Any one of these would start it:");
  for (const explain::Remedy& remedy : e.remedies) {
    out.line("- ", absl::StrJoin(remedy.steps | std::views::transform(&explain::Step::text), ", and "),
             remedy.evictions > 0 ? absl::StrCat(", which evicts ", counted(remedy.evictions, "pod")) : "",
             remedy.with_rivals ? "" : ", if the gangs ahead leave it the room");
  }
  if (!e.complete) out.line("The time ran out before every change was tried.");
}

void write_obstacles(const Explanation& e, Sections& out) {
  if (!e.budgets.empty()) out.title("Disruption budgets in the way:");
  for (const explain::BudgetInTheWay& budget : e.budgets) {
    out.line(budget.name.empty() ? absl::StrCat("One in another namespace, for a pod on ", budget.node, ",")
                                 : absl::StrCat(budget.ns, "/", budget.name),
             budget.overlaps ? " covers a pod that another covers too, and such a pod is never evicted."
                             : absl::StrCat(" allows ", counted(budget.allows, "eviction"),
                                            ", and the gang needs ", budget.needed, "."));
  }
  if (!e.diagnosis) return;
  const explain::Diagnosis& d = *e.diagnosis;
  out.title(d.nodes_that_fit, " of ", counted(d.nodes, "node"), " can take pod ", d.pod,
            d.members_that_fit > 0
                ? absl::StrCat(", with ", counted(d.members_that_fit, "other member"), " placed")
                : "",
            d.rejections.empty() ? "." : ":");
  std::vector<TableLine> lines = {{"NODES", "REJECTED BY", "REASON"}};
  for (const auto& [plugin, reason, nodes] : d.rejections)
    lines.push_back({absl::StrCat(nodes), plugin, for_terminal(reason)});
  if (!d.rejections.empty()) out.table(in_columns(lines));
  if (!d.misses.empty()) out.title("Nearest misses:");
  for (const auto& [node, reasons] : d.misses) out.line(node, " ", absl::StrJoin(reasons, "; "));
}

void write_scores(const Explanation& e, Sections& out) {
  if (e.scores.empty()) return;
  out.title("Scores out of ", kMaxScore, ", if it were placed again now, on its node and the best others:");
  std::vector<TableLine> lines = {{"PLUGIN", "WEIGHT"}};
  for (const auto& part : e.scores.front().parts) lines.push_back({part.plugin, absl::StrCat(part.weight)});
  lines.push_back({"Weighted total", ""});
  for (const explain::NodeScores& scores : e.scores) {
    lines.front().push_back(for_terminal(scores.node.text()));
    for (size_t i = 0; i < scores.parts.size(); ++i)
      lines[i + 1].push_back(absl::StrCat(scores.parts[i].score));
    lines.back().push_back(absl::StrCat(scores.total));
  }
  out.table(in_columns(lines));
}

void write_queue(const Explanation& e, Sections& out) {
  if (e.queues.empty()) return;
  out.title("Its queue:");
  out.table(queues_table(e.queues));
  if (e.state != Explanation::State::kWaiting) return;
  out.title(e.ahead.empty() ? "No gang is ahead of it." : "Gangs that get room first, if they fit:");
  for (const auto& [queue, count, names] : e.ahead) {
    const auto unnamed = count - std::ssize(names);
    out.line(count, " in queue ", queue, names.empty() ? "" : ": ", absl::StrJoin(names, ", "),
             !names.empty() && unnamed > 0 ? absl::StrCat(" and ", unnamed, " more") : "");
  }
}

}  // namespace

Json explanation_json(const Explanation& e) {
  auto ahead = [](const explain::GangsAhead& a) {
    return Json::Object{
        {"queue", a.queue.text()}, {"count", a.count}, {"gangs", array_of(a.names, std::identity())}};
  };
  auto budget = [](const explain::BudgetInTheWay& b) {
    return Json::Object{{"namespace", text_or_null(b.ns.text())},
                        {"name", text_or_null(b.name.text())},
                        {"node", b.node.text()},
                        {"allows", b.allows},
                        {"needed", b.needed},
                        {"overlaps", b.overlaps}};
  };
  const Headcount& m = e.members;
  return Json::Object{{"pod", absl::StrCat(e.pod.ns, "/", e.pod.name)},
                      {"gang", text_or_null(e.gang.text())},
                      {"otherGangs", e.other_gangs},
                      {"state", state_name(e.state)},
                      {"node", text_or_null(e.node.text())},
                      {"planned", e.planned},
                      {"ageSeconds", absl::ToInt64Seconds(e.age)},
                      {"reason", e.wait ? Json(reason_name(e.wait->reason)) : Json()},
                      {"message", e.wait ? Json(e.wait->message) : Json()},
                      {"members", Json::Object{{"minimum", m.minimum},
                                               {"bound", m.placed},
                                               {"waiting", m.unplaced - m.gated},
                                               {"gated", m.gated},
                                               {"succeeded", m.succeeded}}},
                      {"queues", queues_json(e.queues)["queues"]},
                      {"ahead", array_of(e.ahead, ahead)},
                      {"nodes", e.diagnosis ? diagnosis_json(*e.diagnosis) : Json()},
                      {"budgets", array_of(e.budgets, budget)},
                      {"remedies", array_of(e.remedies, remedy_json)},
                      {"complete", e.complete},
                      {"scores", array_of(e.scores, scores_json)}};
}

std::string explanation_text(const Explanation& explanation) {
  Sections out;
  for (auto write : {write_state, write_remedies, write_obstacles, write_scores, write_queue})
    write(explanation, out);
  return std::move(out).take();
}

}  // namespace muster
