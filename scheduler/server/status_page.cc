#include "scheduler/server/status_page.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "scheduler/explain/html.h"

namespace muster {
namespace {

using html::counted;
using html::escape;
using html::legend_entry;
using html::Palette;

constexpr std::string_view kStatusStyle = R"(
:root{--hatch:repeating-linear-gradient(135deg,var(--text) 0 12%,#0000 0 50%) 0 0/6px 6px}
.figures{display:flex;flex-wrap:wrap;gap:14px;margin-bottom:14px}
.figures section{flex:1 1 140px;margin:0;padding:10px 16px}.figures b{display:block;font-size:26px;line-height:1.25}
.map{display:flex;flex-wrap:wrap;gap:6px 8px;--cell:10px;--tall:20px}
.map.many{gap:4px;--cell:5px;--tall:11px}.map.most{gap:2px;--cell:2px;--tall:7px}
.map i{width:calc(var(--n)*var(--cell));min-width:4px;height:var(--tall);--over:none;
background:var(--over),linear-gradient(270deg,var(--card) 1px,#0000 0) 0 0/var(--cell) 100%,var(--fill)}
.map.most i{background:var(--over),var(--fill)}
.map i.cordoned{--over:var(--hatch)}.map i:hover{outline:2px solid var(--text)}
.map i.plain{--n:1;--fill:none;border:1px solid var(--faint);border-radius:3px}
.gauge{width:36%;min-width:130px;vertical-align:middle}
.bar{position:relative;height:12px;background:var(--free)}
.bar span{position:absolute;left:0;height:100%}.bar .wants{opacity:.3}
.bar .share,.bar .quota,.bar .limit{top:-3px;height:18px}
.share{border-right:2px solid var(--text)}.quota{border-right:2px dotted var(--text)}
.limit{border-right:3px solid var(--alert)}.bar .quota{top:-6px;height:24px}
.legend .share,.legend .quota,.legend .limit{width:4px;height:12px;border-radius:0;vertical-align:-1px}
.name{min-width:110px}.alert{color:var(--alert)}.why{width:58%;padding-left:10px;overflow-wrap:anywhere}
@media(max-width:760px){#waiting tr{display:grid;grid-template-columns:3fr 2fr 62px 48px 40px}
#waiting .name{min-width:0}#waiting .number{padding-right:0;white-space:normal}
#waiting .why{grid-column:1/-1;width:auto;padding:0 0 6px}#waiting thead .why{display:none}}
)";

// Past these numbers of nodes, the map draws each smaller.
constexpr size_t kManyNodes = 250;
constexpr size_t kMostNodes = 1200;
// A node with more GPUs is drawn no wider.
constexpr double kWidestNode = 16;

std::string gpu_text(double gpus) { return html::grouped(rounded_amount(kGpuResources.front(), gpus)); }

std::string age_text(absl::Duration age) {
  const int64_t seconds = absl::ToInt64Seconds(age);
  const int64_t minutes = seconds / 60;
  const int64_t hours = minutes / 60;
  if (minutes == 0) return absl::StrCat(seconds, "s");
  if (hours == 0) return absl::StrCat(minutes, "m");
  if (hours < 24) return absl::StrCat(hours, "h ", minutes % 60, "m");
  return absl::StrCat(hours / 24, "d ", hours % 24, "h");
}

// What some nodes come to.
struct NodeTotals {
  void add(const NodeRow& node) {
    nodes.push_back(&node);
    cordoned += node.cordoned ? 1 : 0;
    pods += node.pods;
    gpus += node.gpus;
    double used_here = 0;
    for (const NodeRow::Use& use : node.uses) used_here += use.gpus;
    used += used_here;
    if (!node.cordoned) free += std::max(node.gpus - used_here, 0.0);
  }

  std::vector<const NodeRow*> nodes;
  size_t cordoned = 0;
  size_t pods = 0;
  double gpus = 0;
  double used = 0;
  double free = 0;  // On nodes that are not cordoned.
};

std::map<Name, double> gpus_by_queue(const Overview& overview) {
  std::map<Name, double> gpus;
  for (const NodeRow& node : overview.nodes) {
    for (const NodeRow::Use& use : node.uses) {
      if (!use.queue.empty()) gpus[use.queue] += use.gpus;
    }
  }
  return gpus;
}

class StatusPage {
 public:
  explicit StatusPage(const Overview& overview)
      : overview_(overview), queue_gpus_(gpus_by_queue(overview)), palette_(queue_gpus_) {
    for (const NodeRow& node : overview.nodes) {
      all_.add(node);
      shards_[node.shard].add(node);
    }
  }

  std::string render() && {
    add_figures();
    add_map();
    add_queues();
    add_waiting();
    return html::document(
        "muster status",
        absl::FormatTime("As of %Y-%m-%d %H:%M:%S UTC", overview_.taken, absl::UTCTimeZone()), style_, body_);
  }

 private:
  void add(const auto&... markup) { absl::StrAppend(&body_, markup...); }

  void add_figure(std::string_view label, std::string_view figure, std::string_view detail) {
    add("<section><small>", label, "</small><b>", figure, "</b><small>", detail, "</small></section>");
  }

  void add_figures() {
    size_t waiting_pods = 0;
    double waiting_gpus = 0;
    for (const QueueRow& row : overview_.queues) {
      if (row.depth > 1) continue;
      waiting_pods += row.waiting_pods;
      waiting_gpus += total_gpus(row.waiting);
    }
    add(R"(<div class="figures">)");
    if (all_.gpus > 0) {
      add_figure("GPUs allocated", absl::StrFormat("%.1f%%", 100 * all_.used / all_.gpus),
                 absl::StrCat(gpu_text(all_.used), " of ", gpu_text(all_.gpus)));
      add_figure("GPUs free", gpu_text(all_.free), "on uncordoned nodes");
    }
    add_figure("Nodes", html::grouped(all_.nodes.size()),
               absl::StrCat(counted(all_.pods, "pod"), ", ", html::grouped(all_.cordoned), " cordoned"));
    add_figure("Waiting gangs", html::grouped(overview_.waiting_gangs),
               absl::StrCat(counted(waiting_pods, "pod"), ", ", gpu_text(waiting_gpus), " GPUs"));
    if (!overview_.waiting.empty()) {
      add_figure("Longest wait", age_text(overview_.waiting.front().age),
                 R"(<a href="#waiting" class="faint">see why</a>)");
    }
    add("</div>\n");
  }

  void add_map() {
    add(R"(<section id="nodes"><h2>Nodes</h2>)");
    if (all_.nodes.empty()) return add("<p class=\"faint\">The cluster has no nodes.</p></section>\n");
    add_map_legend();
    const size_t count = all_.nodes.size();
    const std::string_view density = count > kMostNodes ? " most" : count > kManyNodes ? " many" : "";
    for (const auto& [shard, totals] : shards_) {
      if (shards_.size() > 1) {
        add("<h3>Shard ", escape(shard.text()), " <small>", counted(totals.nodes.size(), "node"));
        if (totals.gpus > 0)
          add(", ", gpu_text(totals.used), " of ", gpu_text(totals.gpus), " GPUs allocated");
        add("</small></h3>");
      }
      add("<div class=\"map", density, "\">\n");
      for (const NodeRow* node : totals.nodes) add_node(*node);
      add("</div>");
    }
    add("</section>\n");
  }

  void add_map_legend() {
    const auto any_node = [&](auto is_so) { return std::ranges::any_of(overview_.nodes, is_so); };
    add(R"(<ul class="legend">)");
    for (const auto& [queue, colour] : palette_.coloured()) add(legend_entry(colour, queue.text()));
    if (palette_.rest() > 0) add(legend_entry(Palette::kRest, counted(palette_.rest(), "smaller queue")));
    if (any_node([](const NodeRow& node) { return !node.uses.empty() && node.uses.front().queue.empty(); }))
      add(legend_entry("var(--other)", "other (no queue)"));
    if (all_.gpus > 0) add(legend_entry("var(--free)", "free"));
    if (all_.cordoned > 0) add(legend_entry("var(--hatch)", "cordoned"));
    if (any_node([](const NodeRow& node) { return node.gpus == 0; }))
      add(legend_entry("none;border:1px solid var(--faint)", "node without GPUs"));
    add("</ul>");
  }

  // One element, whose GPUs are stripes of its background.
  void add_node(const NodeRow& node) {
    add("<i class=\"", node.gpus > 0 ? class_of(node) : "plain", node.cordoned ? " cordoned" : "",
        "\" title=\"", escape(node.name.text()), node.cordoned ? " (cordoned)" : "", "\n",
        counted(node.pods, "pod"));
    if (node.gpus > 0) add(", ", gpu_text(node.gpus), node.gpus == 1 ? " GPU" : " GPUs");
    for (const auto& [queue, gpus] : node.uses)
      add("\n", queue.empty() ? "other" : escape(queue.text()), ": ", gpu_text(gpus));
    add("\"></i>");
  }

  // Nodes that look alike share a rule.
  std::string class_of(const NodeRow& node) {
    std::string rule =
        absl::StrCat("--n:", std::min(std::ceil(node.gpus), kWidestNode), ";--fill:linear-gradient(90deg,");
    double filled = 0;
    for (const auto& [queue, gpus] : node.uses) {
      filled += gpus;
      absl::StrAppend(&rule, queue.empty() ? "var(--other)" : palette_.of(queue), " 0 ",
                      100 * filled / node.gpus, "%,");
    }
    absl::StrAppend(&rule, "var(--free) 0 100%)");
    const auto [known, is_new] = node_classes_.try_emplace(rule, absl::StrCat("n", node_classes_.size()));
    if (is_new) absl::StrAppend(&style_, ".", known->second, "{", rule, "}\n");
    return known->second;
  }

  void add_queues() {
    add(R"(<section id="queues"><h2>Queues</h2>)");
    if (overview_.queues.empty())
      return add("<p class=\"faint\">No queue is declared, and no pod is in one.</p></section>\n");
    add(R"(<ul class="legend">)", legend_entry("var(--faint)", "used"),
        legend_entry("var(--faint);opacity:.3", "waiting"));
    for (const char* mark : {"share", "quota", "limit"})
      add("<li><span class=\"swatch ", mark, "\"></span>", mark, "</li>");
    add("</ul>");
    const std::vector<Name> resources = resources_to_show(overview_.queues);
    for (const Name& resource : resources) add_queue_table(resource, resource == resources.front());
    add("</section>\n");
  }

  // The main table has every queue, and the others those that have to do with their resource.
  void add_queue_table(const Name& resource, bool is_main) {
    // A backlog or a generous limit would dwarf the rest, so they run off the end instead.
    double scale = 0;
    for (const QueueRow& row : overview_.queues)
      scale = std::max({scale, row.used[resource], row.share[resource], row.quota[resource]});
    scale = scale > 0 ? scale * 1.15 : 1;
    add(R"(<div class="scroll"><table><thead><tr><th>Queue</th><th class="gauge">)", escape(resource.text()),
        "</th>");
    for (const char* heading :
         {"Used", "Share", "Quota", "Limit", "Waiting", "Pods running", "Gangs waiting"})
      add(R"(<th class="number">)", heading, "</th>");
    add("</tr></thead><tbody>\n");
    for (const QueueRow& row : overview_.queues) {
      if (is_main || row.quota.lists(resource) || row.limit.lists(resource) || row.used[resource] > 0 ||
          row.waiting[resource] > 0) {
        add_queue(row, resource, scale);
      }
    }
    add("</tbody></table></div>");
  }

  void add_queue(const QueueRow& row, const Name& resource, double scale) {
    add(R"(<tr><th class="name" style="padding-left:)", 16 * (row.depth - 1), "px\">",
        escape(row.name.text()));
    if (!row.declared) add(" <small>not declared</small>");
    if (row.paused) add(R"( <small class="alert">paused</small>)");
    if (!row.fault.empty()) add(R"( <small class="alert">)", escape(row.fault), "</small>");
    add(R"(</th><td class="gauge"><div class="bar">)");
    const std::string_view colour = queue_gpus_.contains(row.name) ? palette_.of(row.name) : "var(--faint)";
    const auto add_span = [&](std::string_view kind, double amount, std::string_view fill) {
      add(absl::StrFormat(R"(<span class="%s" style="width:%.1f%%;background:%s"></span>)", kind,
                          100 * std::min(amount / scale, 1.0), fill));
    };
    if (row.waiting[resource] > 0) add_span("wants", row.used[resource] + row.waiting[resource], colour);
    if (row.used[resource] > 0) add_span("uses", row.used[resource], colour);
    if (row.limit.lists(resource) && row.limit[resource] <= scale)
      add_span("limit", row.limit[resource], "none");
    if (row.quota.lists(resource)) add_span("quota", row.quota[resource], "none");
    if (row.share[resource] > 0) add_span("share", row.share[resource], "none");
    add("</div></td>");
    for (const Amounts<double>* amounts : {&row.used, &row.share, &row.quota, &row.limit, &row.waiting}) {
      const bool unset = (amounts == &row.quota || amounts == &row.limit) && !amounts->lists(resource);
      add_number(unset ? "–" : html::grouped(rounded_amount(resource, (*amounts)[resource])));
    }
    add_number(html::grouped(row.running_pods));
    add_number(html::grouped(row.waiting_gangs));
    add("</tr>\n");
  }

  void add_number(std::string_view number) { add(R"(<td class="number">)", number, "</td>"); }

  void add_waiting() {
    add(R"(<section id="waiting"><h2>Waiting gangs)");
    if (overview_.waiting_gangs > overview_.waiting.size()) {
      add(" <small>the oldest ", overview_.waiting.size(), " of ", html::grouped(overview_.waiting_gangs),
          "</small>");
    }
    add("</h2>");
    if (overview_.waiting.empty()) return add("<p class=\"faint\">Nothing is waiting.</p></section>\n");
    add(R"(<div class="scroll"><table><thead><tr><th>Gang or pod</th><th>Queue</th><th class="number">Age</th>)"
        R"(<th class="number">Pods</th><th class="number">GPUs</th><th class="why">Why</th></tr></thead><tbody>)");
    for (const WaitingGang& gang : overview_.waiting) {
      add(R"(<tr><th class="name"><span class="faint">)", escape(gang.ns.text()), "/</span>",
          escape(gang.name), R"(</th><td class="name">)", escape(gang.queue.text()), "</td>");
      add_number(age_text(gang.age));
      add_number(gang.waiting_pods == gang.members ? absl::StrCat(gang.members)
                                                   : absl::StrCat(gang.waiting_pods, " of ", gang.members));
      add_number(gpu_text(gang.gpus));
      add(R"(<td class="why">)");
      if (gang.wait.message.empty()) {
        add("<small>It has not had a turn yet.</small>");
      } else {
        add("<small>", reason_name(gang.wait.reason), "</small> ", escape(gang.wait.message));
      }
      add("</td></tr>\n");
    }
    add("</tbody></table></div></section>\n");
  }

  const Overview& overview_;
  const std::map<Name, double> queue_gpus_;  // Each queue's own.
  const Palette palette_;
  NodeTotals all_;
  std::map<Name, NodeTotals> shards_;
  absl::flat_hash_map<std::string, std::string> node_classes_;  // By rule.
  std::string style_{kStatusStyle};
  std::string body_;
};

}  // namespace

std::string status_page(const Overview& overview) { return StatusPage(overview).render(); }

}  // namespace muster
