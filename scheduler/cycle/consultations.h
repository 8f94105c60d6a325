// Has extenders asked about the pods that they manage, without waiting for them: the gang sleeps until the
// answers have come, and is then placed afresh on the nodes that they accept.
//
// For each set of extenders one gang is asked about at a time, as kube-scheduler asks about one pod, so an
// extender that keeps state sees the pods in order, and one that is slow holds up only its own.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "framework/plan.h"
#include "scheduler/cycle/preemption.h"

namespace muster {

class Consultations {
 public:
  // Unless `enabled`, nobody is asked and every gang may go on.
  explicit Consultations(bool enabled) : enabled_(enabled) {}

  // The extenders may have changed.
  void start_over(Cluster& cluster);
  void hear(Cluster& cluster, ExtenderAnswer answer);
  // As a cycle begins: wakes the gangs whose turn it is to be asked about.
  void advance(Cluster& cluster);
  bool due() const;
  void forget_gone(const Cluster& cluster, std::span<const GangId> changed);

  // Whether the ready members have the advice that they need. If not, the gang is woken when it is worth
  // another turn, and `error` is set if the last try failed.
  bool prepare(const Workbench& bench, Roster& roster, Plan& plan, std::optional<Wait>& error);
  bool have_advised(const Workbench& bench, const Roster& roster, std::span<const Member> members) const;
  // Likewise, for the nodes that evictions would clear. `objection` is set if it gives up asking.
  bool approve(const Workbench& bench, const Roster& roster, const Clearance& clearance, Plan& plan,
               std::string& objection);
  // The gang's turn is over, and the advice is used up.
  void conclude(const Workbench& bench, Roster& roster);

  // For explanations: what the pod was last told, even while the next answer is awaited.
  std::shared_ptr<const Advice> last_advice_to(const Pod& pod) const;

 private:
  struct Vetted {
    Name node;
    std::vector<PodRef> victims;
  };
  struct Session {
    uint64_t round = 0;  // Of the questions that are out.
    size_t unanswered = 0;
    bool fresh = false;  // The advice has not been used up.
    bool filtered = false;
    std::string error;
    std::map<std::string, Vetted> vetted;  // By UID.
    int vettings = 0;
    int failures = 0;  // Sessions in a row that left the gang waiting.
    absl::Time rests_until = absl::InfinitePast();
    std::map<std::string, std::shared_ptr<const Advice>> outdated;  // By UID, until it is replaced.
  };
  struct Lane {
    GangId holder = 0;
    bool had_turn = false;  // Since its answers came.
    // A line for each queue, whose first gangs the Agenda then chooses among.
    std::map<Name, std::set<std::tuple<bool, int64_t, absl::Time, GangId>>> lines;
  };

  ExtenderSet advisers(const Workbench& bench, std::span<const Member> members) const;
  bool is_asking(GangId gang) const;
  bool may_ask(ExtenderSet extenders, const Roster& roster);
  static void keep_outdated(Session& session, const Gang& gang);
  void begin(Session& session, const Roster& roster);
  void ask(ExtenderSet extenders, GangId gang, std::vector<Consultation> questions, Plan& plan);

  const bool enabled_;
  uint64_t rounds_ = 0;
  absl::flat_hash_map<GangId, Session> sessions_;
  std::map<ExtenderSet, Lane> lanes_;
  std::shared_ptr<const Advice> last_advice_;  // Replicas mostly get the same, and then share it.
};

}  // namespace muster
