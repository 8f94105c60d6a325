// The volume step, against a model of the API server. Pod `p` uses the claim `p` on node `n`.

#include "scheduler/binder/volume_step.h"
#include "test/binder/rig.h"

namespace muster::test {
namespace {

constexpr const char* kSelected = "volume.kubernetes.io/selected-node";

void merge(Json& into, const Json& patch) {
  if (patch.members().empty()) into = patch;
  for (const auto& [key, value] : patch.members()) merge(into[key], value);
}

struct VolumeRig {
  // A pod named `static` takes the volume `v`. The others have theirs made.
  explicit VolumeRig(const Names& pods) : placements(start(pods).placements) {
    objects["nodes/n"] = Json::parse(R"({"metadata": {"uid": "n", "labels": {"zone": "east"}}})").value();
    edit("persistentvolumes/v",
         R"({"metadata": {"name": "v", "uid": "v"}, "status": {"phase": "Available"}})");
    for (Placement& placement : placements) {
      const std::string& name = placement.pod.name;
      objects["pods/" + name] = Json::parse(pod_body(name)).value();
      objects["persistentvolumeclaims/" + name]["metadata"]["uid"] = "claim-" + name;
      const Name volume(name == "static" ? "v" : "");
      placement.reservation.volumes = {
          {Name("ml/" + name), Name("claim-" + name), volume, volume, volume.empty() ? Name("n") : Name()}};
    }
    transport.server = [this](Call& call) { serve(call); };
  }

  void serve(Call& call) {
    const std::string& path = call.request.path;
    const auto object = objects.find(path.substr(path.rfind('/', path.rfind('/') - 1) + 1));
    if (object == objects.end()) return call.reply(404, kNotFound);
    if (call.request.method == "GET") return call.reply(200, object->second.dump());
    if (before_write) std::exchange(before_write, nullptr)();
    if (forbids_writes) return call.reply(403, kNoGrant);
    const Json patch = body_of(call);
    if (patch["metadata"]["resourceVersion"].as_string() != version_of(object->second))
      return call.reply(409);
    edit(object->first, call.request.body);
    ++writes;
    std::exchange(loses_reply, false) ? call.lose_reply() : call.reply(200, object->second.dump());
  }

  static std::string version_of(const Json& object) {
    return object["metadata"]["resourceVersion"].as_string();
  }

  void edit(const std::string& key, const std::string& patch) {
    merge(objects[key], Json::parse(patch).value());
    objects[key]["metadata"]["resourceVersion"] = std::to_string(++version);
  }
  void bind_claim(const std::string& name) {
    edit(
        "persistentvolumeclaims/" + name,
        R"({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "v"}})");
  }
  void confine_volume(const std::string& zone) {
    edit("persistentvolumes/v", R"({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "zone", "operator": "In", "values": [")" +
                                    zone + R"("]}]}]}}}})");
  }

  // `done`, `POD: message`, or empty while the step goes on.
  std::string after(int seconds) {
    if (!step) {
      step = binder::bind_volumes(transport, clock, placements, [this](const auto& failure) {
        CHECK(result.empty());
        result = failure ? failure->uid + ": " + failure->message : "done";
      });
    }
    clock.advance(absl::Seconds(seconds));
    return result;
  }

  std::vector<Placement> placements;
  std::map<std::string, Json> objects;
  std::function<void()> before_write;
  bool forbids_writes = false;
  bool loses_reply = false;
  int version = 0;
  int writes = 0;
  std::string result;
  ManualClock clock;
  FakeTransport transport{clock};
  std::unique_ptr<binder::Preparation> step;
};

using Twist = void (*)(VolumeRig&);

void take_volume(VolumeRig& rig) {
  rig.edit("persistentvolumes/v", R"({"spec": {"claimRef": {"namespace": "ml", "name": "x", "uid": "x"}}})");
}

TEST_CASE("each volume choice is written once, and the step ends when all claims are bound") {
  const struct {
    const char* name;
    Twist twist;
    int writes;
  } rows[] = {
      {"plain", [](VolumeRig&) {}, 2},
      {"lost reply", [](VolumeRig& rig) { rig.loses_reply = true; }, 2},
      {"harmless conflict",
       [](VolumeRig& rig) {
         rig.before_write = [&rig] { rig.edit("persistentvolumes/v", R"({"metadata": {"name": "v"}})"); };
       },
       2},
      {"begun by an earlier process",
       [](VolumeRig& rig) {
         rig.objects["persistentvolumeclaims/made"]["metadata"]["annotations"][kSelected] = "n";
       },
       1},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    VolumeRig rig({"static", "made"});
    rig.confine_volume("east");
    row.twist(rig);
    CHECK(rig.after(5).empty());
    CHECK(rig.objects["persistentvolumes/v"]["spec"]["claimRef"]["uid"].as_string() == "claim-static");
    CHECK(rig.objects["persistentvolumeclaims/made"]["metadata"]["annotations"][kSelected].as_string() ==
          "n");
    rig.bind_claim("static");
    CHECK(rig.after(500).empty());
    rig.bind_claim("made");
    CHECK(rig.after(3) == "done");
    CHECK(rig.writes == row.writes);
  }
}

TEST_CASE("nothing is written for a gang if one choice no longer holds") {
  const struct {
    const char* says;
    Twist twist;
  } rows[] = {
      {"another claim has taken", take_volume},
      {"which was deleted", [](VolumeRig& rig) { rig.objects.erase("persistentvolumes/v"); }},
      {"no longer available",
       [](VolumeRig& rig) { rig.edit("persistentvolumes/v", R"({"status": {"phase": "Failed"}})"); }},
      {R"("static" was deleted)",
       [](VolumeRig& rig) { rig.edit("persistentvolumeclaims/static", R"({"metadata": {"uid": "new"}})"); }},
      {R"(provisioned for node "m")",
       [](VolumeRig& rig) {
         rig.objects["persistentvolumeclaims/made"]["metadata"]["annotations"][kSelected] = "m";
       }},
      {"forbidden", [](VolumeRig& rig) { rig.forbids_writes = true; }},
  };
  for (const auto& row : rows) {
    VolumeRig rig({"made", "static"});
    row.twist(rig);
    INFO(row.says << " in " << rig.after(10));
    CHECK(rig.result.contains(row.says));
    CHECK(rig.writes == 0);
  }
}

TEST_CASE("a volume taken between the read and the write is left alone") {
  VolumeRig rig({"static"});
  rig.before_write = [&] { take_volume(rig); };
  CHECK(rig.after(1).contains("another claim has taken"));
  CHECK(rig.writes == 0);
}

TEST_CASE("the wait for volumes ends when it cannot succeed") {
  const struct {
    const char* says;
    Twist twist;
    int seconds = 3;
  } rows[] = {
      {R"(uid-made: persistentvolumeclaim "made" could not be provisioned)",
       [](VolumeRig& rig) {
         rig.objects["persistentvolumeclaims/made"]["metadata"]["annotations"] = nullptr;
       }},
      {"no longer available", [](VolumeRig& rig) { rig.objects["persistentvolumes/v"]["spec"] = nullptr; }},
      {R"("made" was deleted)", [](VolumeRig& rig) { rig.objects.erase("persistentvolumeclaims/made"); }},
      {"uid-made: the pod was deleted", [](VolumeRig& rig) { rig.objects.erase("pods/made"); }},
      {"uid-static: the pod was deleted",
       [](VolumeRig& rig) {
         rig.objects.erase("pods/static");
         rig.bind_claim("static");
         rig.bind_claim("made");
       }},
      {R"(does not reach node "n")",
       [](VolumeRig& rig) {
         rig.confine_volume("west");
         rig.bind_claim("made");
       }},
      {"not bound within 600 s", [](VolumeRig&) {}, 600},
  };
  for (const auto& row : rows) {
    VolumeRig rig({"static", "made"});
    CHECK(rig.after(1).empty());
    row.twist(rig);
    INFO(row.says << " in " << rig.after(row.seconds));
    CHECK(rig.result.contains(row.says));
    const size_t calls = rig.transport.calls.size();
    rig.after(700);
    CHECK(rig.transport.calls.size() == calls);
  }
}

}  // namespace
}  // namespace muster::test
