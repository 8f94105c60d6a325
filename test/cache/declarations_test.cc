#include "test/cache/dialect_rows.h"

namespace muster::dialect_rows {

TEST_CASE("only a change of spec changes the queues") {
  Declarations declarations;
  CHECK(declarations.apply(declare({"v1beta1/queues", "'weight':2"})).queues_changed);
  CHECK_FALSE(
      declarations.apply(declare({"v1beta1/queues", "'weight':2", "", "'running':7"})).queues_changed);
  DeclarationChange other = declare({"v2/queues", "'priority':101"});
  CHECK(declarations.apply(other).queues_changed);
  REQUIRE(declarations.queues().size() == 1);
  CHECK(declarations.queues().front().priority == 1);

  other.action = DeclarationChange::Action::kReplace;
  other.objects.clear();
  CHECK(declarations.apply(other).queues_changed);
  CHECK(declarations.queues().at(0).weight == 2);
}

TEST_CASE("a change to an owner touches only the pods whose terms change") {
  Declarations declarations;
  for (PodInfo pod :
       {member({.owner = "batch/v1 Job"}, "plain"), member({"", kAllMembers, "batch/v1 Job"}, "all")}) {
    declarations.resolve(pod);
    declarations.track(pod, 1);
  }
  const std::vector<std::string> opted_in{"all"};
  CHECK(declarations.apply(declare({"/jobs", "'parallelism':4"})).pods == opted_in);
  CHECK(declarations.apply(declare({"/jobs", "'parallelism':4", "", "'active':4"})).pods.empty());
  CHECK(declarations.apply(declare({"/jobs", "'parallelism':2"})).pods == opted_in);

  PodInfo first = member({kCoscheduled});
  PodInfo again = member({kCoscheduled});
  declarations.resolve(first);
  declarations.resolve(again);
  CHECK(first.membership == again.membership);
  CHECK(member({.owner = "apps/v1 ReplicaSet"}).membership == nullptr);
}

TEST_CASE("members keep their gang when its object is deleted, and it is forgotten after them") {
  Cluster cluster(Policy{});
  const PodInfo pod = member({kCoscheduled});
  DeclarationChange group = declare({kCoschedulingGroups, "'minMember':4"});
  cluster.apply(Set<PodInfo>{pod});
  cluster.apply(group);
  CHECK(summary(*cluster.find_pod("p")) == "coscheduling/x 4");

  group.action = DeclarationChange::Action::kRemove;
  for (int update = 0; update < 2; ++update) {
    cluster.apply(group);
    cluster.apply(Set<PodInfo>{pod});
    CHECK(cluster.find_pod("p")->min_members == 4);
    CHECK(cluster.find_pod("p")->undeclared.contains("was not found"));
  }
  cluster.apply(Remove<PodInfo>{pod});
  cluster.apply(declare({"/jobs"}));
  cluster.apply(Set<PodInfo>{pod});
  CHECK(cluster.find_pod("p")->min_members == 0);
}

}  // namespace muster::dialect_rows
