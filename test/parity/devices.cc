// The devices of a Scene: classes, slices, claims that are allocated and claims that are not.

#include <map>
#include <utility>

#include <absl/strings/str_cat.h>

#include "test/parity/scene.h"

namespace muster::parity {
namespace {

using absl::StrCat;

constexpr const char* kResourceApi = "resource.k8s.io/v1";
constexpr const char* kGpuDriver = "gpu.example.com";
constexpr const char* kNicDriver = "nic.example.com";

class DeviceGenerator {
 public:
  DeviceGenerator(Scene& scene, Dice& dice, const std::vector<std::string>& nodes)
      : scene_(scene), dice_(dice), nodes_(nodes) {}

  void run() {
    add_class("gpu", StrCat("device.driver == '", kGpuDriver, "'"));
    add_class("nic", StrCat("device.driver == '", kNicDriver, "'"));
    add_class("big-gpu", absl::Substitute("device.driver == '$0' && "
                                          "device.capacity['$0'].memory.isGreaterThan(quantity('24Gi'))",
                                          kGpuDriver));
    for (const std::string& node : nodes_) {
      const Json reach = Json::Object{{"nodeName", node}};
      if (dice_.percent(75)) add_pool(kGpuDriver, node, reach);
      if (dice_.percent(50)) add_pool(kNicDriver, node, reach);
    }
    add_pool(kNicDriver, "fabric", Json::Object{{"nodeSelector", nodes_with(kZone, dice_.zone())}});
    if (dice_.percent(20)) add_pool(kNicDriver, "everywhere", Json::Object{{"allNodes", true}});

    for (Json& pod : scene_.pods) {
      if (is_bound(pod)) {
        if (dice_.percent(35)) hold_device(pod);
      } else if (dice_.percent(25)) {
        for (int count = 1 + dice_.percent(20); count > 0; --count) ask_for_devices(pod);
      }
    }
  }

 private:
  struct Device {
    std::string driver;
    std::string pool;
    std::string name;
  };

  void add(Json made) { scene_.objects.push_back(std::move(made)); }
  std::string fresh(std::string_view stem) { return StrCat(stem, "-", ++names_); }
  static Json selectors(const std::string& expression) {
    return Json::Array{Json::Object{{"cel", Json::Object{{"expression", expression}}}}};
  }

  void add_class(const char* name, const std::string& expression) {
    Json made = object(kResourceApi, "DeviceClass", name);
    made["spec"]["selectors"] = selectors(expression);
    add(made);
  }

  Json device(const std::string& name, std::string_view driver) {
    Json made = Json::Object{{"name", name}};
    Json& attributes = made["attributes"];
    if (dice_.percent(92)) attributes["example.com/numa"]["int"] = dice_.between(0, 1);
    if (driver != kGpuDriver) return made;
    attributes["model"]["string"] = dice_.one_of({"A100", "A100", "H100", "L4"});
    attributes["cores"]["int"] = dice_.between(1, 4) * 32;
    attributes["healthy"]["bool"] = dice_.percent(80);
    attributes["firmware"]["version"] = dice_.one_of({"1.9.0", "1.10.0", "2.0.0-rc.1", "2.0.0"});
    if (dice_.percent(60)) attributes["link"]["string"] = dice_.one_of({"nvlink", "pcie"});
    made["capacity"]["memory"]["value"] = dice_.one_of({"24Gi", "40Gi", "80G", "80Gi"});
    return made;
  }

  void add_pool(const char* driver, const std::string& pool, const Json& reach) {
    const int slices = 1 + dice_.percent(25);
    const int missing = dice_.percent(3);
    const auto add_slice = [&](int generation, int of) {
      Json slice = object(kResourceApi, "ResourceSlice", fresh("slice"));
      slice["spec"] = reach;
      slice["spec"]["driver"] = driver;
      slice["spec"]["pool"] =
          Json::Object{{"name", pool}, {"generation", generation}, {"resourceSliceCount", of}};
      for (int count = dice_.between(1, 3); count > 0; --count) {
        const std::string name = fresh("device");
        slice["spec"]["devices"].push_back(device(name, driver));
        unheld_[pool].push_back({driver, pool, name});
      }
      add(slice);
    };
    for (int index = 0; index < slices; ++index) add_slice(2, slices + missing);
    if (dice_.percent(15)) add_slice(1, 1);  // Superseded.
  }

  // One test of a GPU. Not every GPU has the attribute `link`, and one test forgets that.
  std::string gpu_test() {
    if (dice_.percent(2)) return "gpu.link == 'nvlink'";
    return dice_.one_of({
        "gpu.model == 'A100'",
        "gpu.model != 'L4'",
        "gpu.model in ['H100', 'L4']",
        "gpu.model.lowerAscii().startsWith('a')",
        "gpu.model.matches('^[AH]1[0-9]+$')",
        "gpu['model'].size() > 2",
        "gpu.healthy",
        "gpu.cores >= 64",
        "gpu.cores / 32 % 2 == 0",
        "[32, 96].exists(n, n == gpu.cores)",
        "gpu.firmware.isGreaterThan(semver('1.9.0'))",
        "gpu.firmware.compareTo(semver('2.0.0')) < 0",
        "gpu.firmware.major() == 2",
        "has(gpu.link)",
        "('link' in gpu && gpu.link == 'nvlink')",
        "gpu.?link.orValue('pcie') == 'pcie'",
        "device.capacity['gpu.example.com'].memory.compareTo(quantity('40Gi')) >= 0",
        "device.capacity['gpu.example.com'].memory.isLessThan(quantity('80Gi'))",
        "!('numa' in device.attributes['other.example.com'])",
    });
  }

  std::string gpu_expression() {
    const std::string body =
        absl::Substitute(dice_.one_of({"$0", "$0", "!($0)", "$0 && $1", "$0 || $1", "$0 ? $1 : $2"}),
                         gpu_test(), gpu_test(), gpu_test());
    return StrCat("cel.bind(gpu, device.attributes['", kGpuDriver, "'], ", body, ")");
  }

  // The fields that `exactly` and an entry of `firstAvailable` have in common.
  Json demand() {
    const std::string device_class =
        dice_.percent(2) ? "absent" : dice_.one_of({"gpu", "gpu", "big-gpu", "nic"});
    Json made = Json::Object{{"deviceClassName", device_class}};
    if (dice_.percent(15)) {
      made["allocationMode"] = "All";
    } else if (dice_.percent(35)) {
      made["count"] = dice_.between(2, 3);
    }
    if (device_class != "nic" && dice_.percent(55)) made["selectors"] = selectors(gpu_expression());
    return made;
  }

  Json random_requests() {
    Json devices;
    std::vector<std::string> names;
    for (int count = 1 + dice_.percent(35); count > 0; --count) {
      const std::string name = StrCat("r", count);
      Json request = Json::Object{{"name", name}};
      names.push_back(name);
      if (dice_.percent(25)) {
        for (const char* choice : {"best", "next"}) {
          Json alternative = demand();
          alternative["name"] = choice;
          request["firstAvailable"].push_back(alternative);
          names.push_back(StrCat(name, "/", choice));
        }
      } else {
        request["exactly"] = demand();
        if (dice_.percent(6)) request["exactly"]["adminAccess"] = true;
      }
      devices["requests"].push_back(request);
    }
    if (dice_.percent(35)) {
      Json constraint =
          Json::Object{{"matchAttribute",
                        dice_.one_of({"example.com/numa", "example.com/numa", "gpu.example.com/model"})}};
      if (dice_.percent(40)) constraint["requests"].push_back(dice_.among(names));
      devices["constraints"].push_back(constraint);
    }
    return devices;
  }

  Json claim_for(const Json& pod) {
    Json claim = object(kResourceApi, "ResourceClaim", fresh("devices"));
    claim["metadata"]["namespace"] = pod["metadata"]["namespace"];
    return claim;
  }

  void refer(Json& pod, const Json& claim_name) {
    pod["spec"]["resourceClaims"].push_back(
        Json::Object{{"name", fresh("use")}, {"resourceClaimName", claim_name}});
  }

  void hold_device(Json& pod) {
    const std::string node = pod["spec"]["nodeName"].as_string();
    const bool local = dice_.percent(85);
    std::vector<Device>& unheld = unheld_[local ? node : "fabric"];
    if (unheld.empty()) return;
    const auto chosen = unheld.begin() + dice_.between(0, std::ssize(unheld) - 1);
    const Device held = std::move(*chosen);
    unheld.erase(chosen);

    Json claim = claim_for(pod);
    Json exactly = Json::Object{{"deviceClassName", held.driver == kGpuDriver ? "gpu" : "nic"}};
    Json result =
        Json::Object{{"request", "r"}, {"driver", held.driver}, {"pool", held.pool}, {"device", held.name}};
    if (dice_.percent(15)) exactly["adminAccess"] = result["adminAccess"] = true;
    claim["spec"]["devices"]["requests"].push_back(Json::Object{{"name", "r"}, {"exactly", exactly}});
    Json& allocation = claim["status"]["allocation"];
    allocation["devices"]["results"].push_back(result);
    if (local) {
      allocation["nodeSelector"] = json(
          R"({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["$0"]}]}]})",
          node);
    } else if (dice_.percent(70)) {
      allocation["nodeSelector"] = nodes_with(kZone, dice_.zone());
    }
    if (dice_.percent(80)) {
      claim["status"]["reservedFor"].push_back(json(R"({"resource": "pods", "name": "$0", "uid": "$1$0"})",
                                                    pod["metadata"]["name"].as_string(), kUidOf));
      refer(pod, claim["metadata"]["name"]);
    }
    allocated_[pod["metadata"]["namespace"].as_string()].push_back(claim["metadata"]["name"]);
    add(claim);
  }

  void ask_for_devices(Json& pod) {
    const std::vector<Json>& allocated = allocated_[pod["metadata"]["namespace"].as_string()];
    if (!allocated.empty() && dice_.percent(15)) return refer(pod, dice_.among(allocated));

    Json claim = claim_for(pod);
    claim["spec"]["devices"] = random_requests();
    const std::string name = claim["metadata"]["name"].as_string();
    if (dice_.percent(25)) {  // As the controller leaves a claim that it made from a template.
      const std::string use = fresh("use");
      pod["spec"]["resourceClaims"].push_back(
          Json::Object{{"name", use}, {"resourceClaimTemplateName", "any"}});
      if (dice_.percent(92))
        pod["status"]["resourceClaimStatuses"].push_back(
            Json::Object{{"name", use}, {"resourceClaimName", name}});
      if (dice_.percent(92)) claim["metadata"] = owned_by(pod, name);
    } else {
      refer(pod, name);
    }
    if (dice_.percent(2)) claim["metadata"]["finalizers"].push_back(kTerminating);
    if (dice_.percent(98)) add(claim);
  }

  Scene& scene_;
  Dice& dice_;
  const std::vector<std::string>& nodes_;
  int names_ = 0;
  std::map<std::string, std::vector<Device>> unheld_;   // By pool.
  std::map<std::string, std::vector<Json>> allocated_;  // The names of claims, by namespace.
};

}  // namespace

void add_devices(Scene& scene, Dice& dice, const std::vector<std::string>& nodes) {
  DeviceGenerator(scene, dice, nodes).run();
}

}  // namespace muster::parity
