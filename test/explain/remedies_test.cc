// For each kind of reason to wait: what is proposed, and that each proposal starts the gang.

#include <catch2/generators/catch_generators_range.hpp>

#include "test/explain/asking.h"

namespace muster::testing {
namespace {

struct Reason {
  std::string name;
  std::function<void(Asking&, World&)> arrange;  // The gang's pods are called `job-N`.
  std::vector<std::string> proposals;            // All of them, in order.
};

PodBuilder job(std::string_view requests = "gpu=8", int minimum = 1) {
  return pod("job", requests).gang("job", minimum);
}

// A full node, on which only a higher priority can evict.
void fill(World& w, std::string_view name = "a") {
  w.add(node(name, "gpu=8"), pod(absl::StrCat("old-", name), "gpu=8").on(name).label("app=old").rank(5));
}

void budget(World& w, std::string_view name, int allowed) {
  w.engine.apply(BudgetChange(Set<BudgetInfo>{{Name("default"), Name(name), selector("app=old"), allowed}}));
}

std::vector<Reason> reasons_of_nodes() {
  return {
      {"too few nodes",
       [](Asking&, World& w) { w.add(node("a", "gpu=8"), job("gpu=8", 3).times(3)); },
       {"2 more nodes like a", "a minimum of 1 member instead of 3",
        "request at most 2 nvidia.com/gpu a pod"}},
      {"gangs ahead take the first new nodes",
       [](Asking&, World& w) {
         w.add(node("a", "gpu=1"), pod("old", "gpu=1").on("a").pinned(), pod("first", "gpu=1").times(2),
               job("gpu=1").times(1));
       },
       {"3 more nodes like a"}},
      {"a new node has its daemons too",
       [](Asking&, World& w) {
         w.add(node("a", "cpu=4"), pod("agent", "cpu=1").on("a").foreign().with([](PodInfo& p) {
           p.controller.kind = Name("DaemonSet");
         }),
               job("cpu=2", 3).times(3));
       },
       {"2 more nodes like a", "a minimum of 1 member instead of 3", "request at most 1 cpu a pod"}},
      {"larger than any node",
       [](Asking&, World& w) { w.add(node("a", "gpu=8"), job("gpu=9,memory=200Gi").times(1)); },
       {"request at most 128Gi memory a pod + request at most 8 nvidia.com/gpu a pod"}},
      {"a taint",
       [](Asking&, World& w) { w.add(node("a", "gpu=8").taint("dedicated=ml:NoSchedule"), job().times(1)); },
       {"tolerate dedicated=ml:NoSchedule"}},
      {"a node that is unwell",
       [](Asking&, World& w) {
         w.add(node("a", "gpu=8").taint("node.kubernetes.io/not-ready:NoExecute"), job().times(1));
       },
       {}},
      {"cordons",
       [](Asking&, World& w) {
         w.add(node("a", "gpu=8").cordon(), node("b", "gpu=8").cordon(), node("c", "gpu=8").cordon(),
               job("gpu=8", 2).times(2));
       },
       {"uncordon a, b"}},
      {"a node selector",
       [](Asking&, World& w) { w.add(node("a", "gpu=8"), job().select("model=h100").times(1)); },
       {"drop model=h100 from the nodeSelector"}},
      {"node affinity",
       [](Asking&, World& w) {
         w.add(node("a", "gpu=8"),
               job().with_shape([](Shape& s) { s.node_affinity = {{{selector("zone=x")}}}; }).times(1));
       },
       {"drop the required node affinity"}},
      {"a RuntimeClass of other nodes",
       [](Asking&, World& w) {
         w.engine.apply(Set<RuntimeClassInfo>{{Name("gvisor"), labels("sandbox=yes")}});
         w.add(node("a", "gpu=8"), job().runtime_class("gvisor").times(1));
       },
       {"do without RuntimeClass gvisor"}},
      {"a host port",
       [](Asking&, World& w) {
         w.add(node("a"), pod("old").port(80).on("a").pinned(), job("").port(80).times(1));
       },
       {"1 more node like a", "do without host ports"}},
      {"anti-affinity",
       [](Asking&, World& w) {
         w.add(node("a"), job("", 2).label("app=j").away_from("app=j", "kubernetes.io/hostname").times(2));
       },
       {"1 more node like a", "drop the required pod anti-affinity", "a minimum of 1 member instead of 2"}},
      {"affinity",
       [](Asking&, World& w) { w.add(node("a"), job("").near("app=db", "kubernetes.io/hostname").times(1)); },
       {"drop the required pod affinity"}},
      {"spread",
       [](Asking&, World& w) {
         w.add(node("a").label("zone=x"), node("b", "pods=1").label("zone=y"), pod("old").on("b").pinned(),
               job("", 2).label("app=j").spread("app=j", "zone").times(2));
       },
       {"1 more node like b", "set whenUnsatisfiable to ScheduleAnyway in the topology spread constraints",
        "a minimum of 1 member instead of 2"}},
      {"topology",
       [](Asking&, World& w) {
         w.add(node("a", "gpu=1").label("rack=1"), node("b", "gpu=1").label("rack=2"),
               job("gpu=1", 2).within("rack").times(2));
       },
       {"1 more node like b", "prefer the topology, and do not require it",
        "a minimum of 1 member instead of 2"}},
      {"an unknown shard",
       [](Asking&, World& w) { w.add(node("a", "gpu=8"), job().shard("h100").times(1)); },
       {"label the pods with muster.scheduler/shard=default"}},
      {"a volume claim",
       [](Asking&, World& w) {
         w.add(node("a"),
               job("").with([](PodInfo& p) { p.volumes.claims = {{Name("default/data")}}; }).times(1));
       },
       {"mend the pods' volume claims, or do without them"}},
      {"a resource claim",
       [](Asking&, World& w) {
         w.add(node("a"), job("").with([](PodInfo& p) { p.claims = {{Name("gpu"), Name("gpu")}}; }).times(1));
       },
       {"mend the pods' resource claims, or do without them"}},
      {"a resource that no node has",
       [](Asking&, World& w) { w.add(node("a"), job("x.com/fpga=1").times(1)); },
       {"do without x.com/fpga, which no node has"}},
      {"a share of a GPU",
       [](Asking& a, World& w) {
         a.config.gpu_sharing.mode = GpuSharingPolicy::Mode::kNumbersOnly;
         w.configure(a.config);
         w.add(node("a", "gpu=1"), pod("old").share("0.7").pinned().on("a").on_gpu(0),
               job("").share("0.5").times(1));
       },
       {"1 more node like a", "a gpu-fraction of at most 0.3"}},
      {"sharing is off",
       [](Asking&, World& w) { w.add(node("a", "gpu=1"), job("").share("0.5").times(1)); },
       {"name the plugin GpuSharing in muster's config"}},
      {"no device reference",
       [](Asking& a, World& w) {
         a.config.gpu_sharing.mode = GpuSharingPolicy::Mode::kReservationPods;
         w.configure(a.config);
         w.add(node("a", "gpu=1"), job("").share("0.5").times(1));
       },
       {"add the env entry that gives the container its GPU"}},
      {"the only nodes are tainted and full",
       [](Asking&, World& w) {
         w.add(node("a", "gpu=1").taint("gpu:NoSchedule"), pod("old", "gpu=1").on("a").pinned(),
               job("gpu=1").times(1));
       },
       {"1 more node like a + tolerate gpu:NoSchedule"}},
      {"three things at once",
       [](Asking&, World& w) {
         w.add(node("a", "gpu=1").taint("gpu:NoSchedule"),
               job("gpu=1", 2).label("app=j").near("app=db", "kubernetes.io/hostname").times(2));
       },
       {"drop the required pod affinity + 1 more node like a + tolerate gpu:NoSchedule"}},
  };
}

std::vector<Reason> reasons_of_rights() {
  return {
      {"a full cluster",
       [](Asking&, World& w) {
         fill(w);
         w.add(job().times(1));
       },
       {"1 more node like a", "a priority of at least 6"}},
      {"a full cluster, and a gang ahead",
       [](Asking&, World& w) {
         fill(w);
         w.add(pod("first", "gpu=8"), job().times(1));
       },
       {"2 more nodes like a", "a priority of at least 6"}},
      {"a disruption budget",
       [](Asking&, World& w) {
         fill(w, "a");
         fill(w, "b");
         budget(w, "old", 1);
         w.add(job("gpu=8", 2).rank(9).times(2));
       },
       {"let disruption budget default/old allow 2 evictions", "1 more node like a",
        "a minimum of 1 member instead of 2", "request at most 4 nvidia.com/gpu a pod"}},
      {"a refused eviction",
       [](Asking&, World& w) {
         fill(w);
         w.refused.insert("old-a");
         w.add(job().rank(9).times(1));
       },
       {"1 more node like a",
        "have the API server accept the eviction that it refused; muster's log says why"}},
      {"two budgets for one pod",
       [](Asking&, World& w) {
         fill(w);
         budget(w, "one", 1);
         budget(w, "two", 1);
         w.add(job().rank(9).times(1));
       },
       {"delete disruption budget default/two, which overlaps another", "1 more node like a"}},
      {"a limit",
       [](Asking& a, World& w) {
         a.set(queue("vision", "", "gpu=4"));
         w.add(node("a", "gpu=8"), job().queue("vision").times(1));
       },
       {"4 more GPUs of limit on queue vision (8 in all)", "request at most 4 nvidia.com/gpu a pod"}},
      {"a parent's limit, and too few nodes",
       [](Asking& a, World& w) {
         a.set(queue("research", "", "gpu=1"));
         a.set(queue("vision").under("research"));
         w.add(node("a", "gpu=1"), job("gpu=1", 2).queue("vision").times(2));
       },
       {"a minimum of 1 member instead of 2",
        "1 more GPU of limit on queue research (2 in all) + 1 more node like a"}},
      {"a limit for one model",
       [](Asking& a, World& w) {
         a.set(queue("vision").for_model("h100", "", "gpu=0"));
         w.add(node("a", "gpu=8").label("nvidia.com/gpu.product=h100"),
               job("gpu=1").queue("vision").times(1));
       },
       {"1 more GPU of limit on queue vision for h100 (1 in all)"}},
      {"another queue's quota",
       [](Asking& a, World& w) {
         a.set(queue("speech", "gpu=4"));
         a.set(queue("vision", "gpu=2"));
         w.add(node("a", "gpu=8"), pod("old", "gpu=8").queue("speech").on("a"),
               job().queue("vision").times(1));
       },
       {"1 more node like a", "6 more GPUs of quota on queue vision (8 in all)",
        "request at most 2 nvidia.com/gpu a pod"}},
      {"not preemptible, and beyond the quota",
       [](Asking& a, World& w) {
         a.set(queue("vision", "gpu=0"));
         w.add(node("a", "gpu=8"), job("gpu=1").queue("vision").pinned().times(1));
       },
       {"let the pods be preemptible", "1 more GPU of quota on queue vision (1 in all)"}},
      {"reserved room",
       [](Asking& a, World& w) {
         a.config.sharing.reserve_after = absl::ZeroDuration();
         w.configure(a.config);
         w.add(node("a", "gpu=2"), pod("old", "gpu=1").on("a").runs_for(absl::Hours(2)).rank(1'000'000'000),
               pod("large", "gpu=2").rank(1'000'000'000));
         w.run();
         w.add(job("gpu=1").times(1));
       },
       {"1 more node like a", "a max-runtime of at most 2h"}},
  };
}

std::vector<Reason> reasons_of_admission() {
  auto in_queue = [](const QueueSpec& spec, const PodBuilder& member = job()) {
    return [=](Asking& a, World& w) {
      a.set(spec);
      w.add(node("a", "gpu=8"), PodBuilder(member).queue("vision").times(1));
    };
  };
  auto alone = [](const PodBuilder& member, int count = 1) {
    return [=](Asking&, World& w) { w.add(node("a", "gpu=8"), member.times(count)); };
  };
  return {
      {"an undeclared queue",
       alone(job().queue("vision")),
       {"declare queue vision", "correct or remove the name of the queue"}},
      {"a paused queue",
       in_queue(queue("vision").with([](QueueSpec& q) { q.paused = true; })),
       {"resume queue vision"}},
      {"a closed queue",
       in_queue(queue("vision").with([](QueueSpec& q) { q.namespaces.emplace(); })),
       {"open queue vision to namespace default"}},
      {"a queue without its parent",
       in_queue(queue("vision").under("gone")),
       {"mend queue vision: its parent \"gone\" is not declared"}},
      {"a run time above the cap",
       in_queue(queue("vision").with([](QueueSpec& q) { q.max_runtime_cap = absl::Hours(4); }),
                job().runs_for(absl::Hours(9))),
       {"a max-runtime of at most 4h"}},
      {"missing members",
       alone(job("gpu=1", 5), 2),
       {"3 more members like job-1", "a minimum of 2 members instead of 5"}},
      {"an unknown size",
       alone(job("gpu=1", 0), 2),
       {"annotate the members with muster.scheduler/min-members=2"}},
      {"gates",
       alone(job().with([](PodInfo& p) { p.gated = true; })),
       {"have whoever set the pods' scheduling gates lift them"}},
      {"a malformed key",
       alone(job().with([](PodInfo& p) { p.invalid = "bad key."; })),
       {"mend pod job-0: bad key."}},
      {"a missing PodGroup",
       alone(job().with([](PodInfo& p) { p.undeclared = "no PodGroup."; })),
       {"mend pod job-0: no PodGroup."}},
      {"a missing RuntimeClass", alone(job().runtime_class("kata")), {"create RuntimeClass kata"}},
      {"another scheduler",
       alone(job("gpu=1", 2).foreign(), 2),
       {"set schedulerName to muster; it is default-scheduler now"}},
      {"members in two queues",
       [](Asking& a, World& w) {
         a.set(queue("speech"));
         a.set(queue("vision"));
         std::vector<PodInfo> members = job("gpu=1", 2).queue("vision").times(2);
         members[1].queue_name = Name("speech");
         w.add(node("a", "gpu=8"), members);
       },
       {"put all members in queue speech"}},
  };
}

TEST_CASE("each change that explain proposes starts the gang") {
  std::vector<Reason> reasons = reasons_of_nodes();
  reasons.append_range(reasons_of_rights());
  reasons.append_range(reasons_of_admission());
  const Reason reason = GENERATE_COPY(from_range(reasons));
  INFO(reason.name);
  Asking asked;
  reason.arrange(asked, asked.world);
  const explain::Explanation explanation = asked.about("job-0");
  REQUIRE(asked.world.bound("job") == 0);
  CHECK((explanation.remedies | std::views::transform(text_of) | std::ranges::to<std::vector>()) ==
        reason.proposals);

  for (const explain::Remedy& remedy : explanation.remedies) {
    INFO(text_of(remedy));
    Asking changed;
    reason.arrange(changed, changed.world);
    changed.world.run();
    for (const explain::Step& step : remedy.steps) changed.carry_out(step);
    changed.world.run();
    CHECK(std::ssize(changed.world.evicted) == remedy.evictions);
    changed.world.finish_evictions();
    changed.world.run();
    CHECK(changed.world.bound("job") > 0);
  }
}

}  // namespace
}  // namespace muster::testing
