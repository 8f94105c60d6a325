// Asks a World about a pod, and carries out a Remedy from nothing but the fields of its Steps.
#pragma once

#include <functional>
#include <map>

#include <absl/strings/numbers.h>
#include <catch2/catch_test_macros.hpp>

#include "scheduler/explain/explanation.h"
#include "test/engine/world.h"

namespace muster::testing {

struct Asking {
  Asking() { world.engine.apply(Replace<RuntimeClassInfo>{}); }

  void set(const QueueSpec& spec) {
    config.queues.push_back(spec);
    world.configure(config);
  }

  absl::StatusOr<explain::Facts> gather(const std::string& kind, const std::string& name) const {
    return explain::gather(world.engine, {Name("default"), kind, name}, world.now);
  }

  explain::Explanation about(const std::string& name, bool sees_all = false) {
    world.run();
    absl::StatusOr<explain::Facts> facts = gather("", name);
    REQUIRE(facts.ok());
    return explain::explain(*std::move(facts), {.make_profiles = [this] { return make_profiles(config); },
                                                .sees_all_namespaces = sees_all});
  }

  // The pods of the job are those whose names start with `job`.
  void carry_out(const explain::Step& step) {
    if (!change_pods(step) && !change_queue(step)) change_cluster(step);
  }

  Config config;
  World world;

 private:
  static int number(const explain::Step& step) { return std::stoi(step.value); }
  static int64_t amount(const explain::Step& step) {
    return amount_of(Name(step.key), *Quantity::parse(step.value));
  }

  bool change_pods(const explain::Step& step) {
    const Name key(step.key);
    const Name value(step.value);
    auto drop_terms = [](PodInfo& pod, bool anti) {
      std::erase_if(pod.relations.terms, [&](const PodTerm& term) { return term.anti == anti; });
    };
    const std::map<std::string, std::function<void(PodInfo&, Shape&)>> edits = {
        {"tolerate", [&](PodInfo&, Shape& s) { s.tolerations.push_back({key, value}); }},
        {"dropNodeSelector", [](PodInfo&, Shape& s) { s.node_selector = {}; }},
        {"dropNodeAffinity", [](PodInfo&, Shape& s) { s.node_affinity.reset(); }},
        {"dropRuntimeClass", [](PodInfo&, Shape& s) { s.runtime_class = {}; }},
        {"dropHostPorts", [](PodInfo&, Shape& s) { s.host_ports.clear(); }},
        {"request",
         [&](PodInfo&, Shape& s) { s.requests.add(Resources{{key, amount(step) - s.requests[key]}}); }},
        {"share", [&](PodInfo&, Shape& s) { s.share = pod("").share(step.value).shape->share; }},
        {"deviceReference", [](PodInfo& p, Shape&) { p.has_device_reference = true; }},
        {"shard", [&](PodInfo& p, Shape&) { p.shard_name = value; }},
        {"queue", [&](PodInfo& p, Shape&) { p.queue_name = value; }},
        {"schedulerName", [&](PodInfo& p, Shape&) { p.scheduler = value; }},
        {"ungate", [](PodInfo& p, Shape&) { p.gated = false; }},
        {"mend", [](PodInfo& p, Shape&) { p.invalid = p.undeclared = ""; }},
        {"minMembers", [&](PodInfo& p, Shape&) { p.min_members = number(step); }},
        {"priority", [&](PodInfo& p, Shape&) { p.priority = number(step); }},
        {"preemptible", [](PodInfo& p, Shape&) { p.preemptible = true; }},
        {"maxRuntime",
         [&](PodInfo& p, Shape&) { REQUIRE(absl::ParseDuration(step.value, &p.max_runtime.emplace())); }},
        {"dropTopology", [](PodInfo& p, Shape&) { p.topology = {.preferred = p.topology.required}; }},
        {"dropPodAffinity", [&](PodInfo& p, Shape&) { drop_terms(p, false); }},
        {"dropPodAntiAffinity", [&](PodInfo& p, Shape&) { drop_terms(p, true); }},
        {"softenSpread", [](PodInfo& p, Shape&) { p.relations.spread.front().required = false; }},
        {"volumes", [](PodInfo& p, Shape&) { p.volumes = {}; }},
        {"resourceClaims", [](PodInfo& p, Shape&) { p.claims = {}; }}};
    if (!edits.contains(step.kind)) return false;
    for (const auto& [uid, unchanged] : std::map(world.pods)) {
      if (!uid.starts_with("job")) continue;
      world.edit(uid, [&](PodInfo& pod) {
        Shape shape = *pod.shape;
        edits.at(step.kind)(pod, shape);
        pod.shape = std::make_shared<Shape>(shape);
      });
    }
    return true;
  }

  bool change_queue(const explain::Step& step) {
    auto terms = [&](QueueSpec& spec, auto total, auto of_pool) -> Resources& {
      return step.object.contains('/') ? spec.pools.front().*of_pool : spec.*total;
    };
    const std::map<std::string, std::function<void(QueueSpec&)>> edits = {
        {"declareQueue", [](QueueSpec&) {}},
        {"mendQueue", [](QueueSpec& q) { q.parent = {}; }},
        {"resumeQueue", [](QueueSpec& q) { q.paused = false; }},
        {"openQueue", [&](QueueSpec& q) { q.namespaces->emplace_back(step.value); }},
        {"limit",
         [&](QueueSpec& q) {
           terms(q, &QueueSpec::limit, &PoolTerms::limit).set(Name(step.key), amount(step));
         }},
        {"quota", [&](QueueSpec& q) {
           terms(q, &QueueSpec::quota, &PoolTerms::quota).set(Name(step.key), amount(step));
         }}};
    if (!edits.contains(step.kind)) return false;
    const Name name(step.object.substr(0, step.object.find('/')));
    const auto known = std::ranges::find(config.queues, name, &QueueSpec::name);
    edits.at(step.kind)(known != config.queues.end() ? *known : config.queues.emplace_back(name));
    world.configure(config);
    return true;
  }

  void change_cluster(const explain::Step& step) {
    const Cluster& cluster = world.engine.cluster();
    if (step.kind == "addNodes") {
      for (int i = 0; i < number(step); ++i) {
        NodeBuilder copy{*cluster.nodes().find(Name(step.object))};
        copy.name = Name(absl::StrCat("new-", i));
        world.add(NodeInfo(copy.label(absl::StrCat("kubernetes.io/hostname=", copy.name))));
      }
    } else if (step.kind == "uncordon") {
      for (const std::string_view name : absl::StrSplit(step.object, ',')) {
        NodeInfo node = *cluster.nodes().find(Name(name));
        node.unschedulable = false;
        world.add(node);
      }
    } else if (step.kind == "addMembers") {
      world.add(PodBuilder{world.pods.at(step.object)}.times(number(step)));
    } else if (step.kind == "enableGpuSharing") {
      config.gpu_sharing.mode = GpuSharingPolicy::Mode::kNumbersOnly;
      world.configure(config);
    } else if (step.kind == "allowEviction") {
      world.refused.clear();
      world.wait(absl::Seconds(30));
    } else if (step.kind == "runtimeClass") {
      world.engine.apply(Set<RuntimeClassInfo>{{Name(step.object)}});
    } else {
      REQUIRE(step.kind.ends_with("udget"));
      for (BudgetInfo budget : cluster.budgets().contents()) {
        if (absl::StrCat(budget.ns, "/", budget.name) != step.object) continue;
        if (step.kind == "budget") budget.allowed = number(step);
        world.engine.apply(step.kind == "budget" ? BudgetChange(Set<BudgetInfo>{budget})
                                                 : Remove<BudgetInfo>{budget});
      }
    }
  }
};

inline std::string text_of(const explain::Remedy& remedy) {
  std::string text;
  for (const explain::Step& step : remedy.steps) absl::StrAppend(&text, text.empty() ? "" : " + ", step.text);
  return text;
}

}  // namespace muster::testing
