#include "config/extenders.h"

#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "config/kubernetes_fields.h"

namespace muster {
namespace {

// Both documents may list this many.
constexpr size_t kMostListedExtenders = kMaxExtenders / 2;
constexpr int kHeaviestExtender = std::numeric_limits<int32_t>::max();

std::string read_verb(const Field& field) {
  const std::string_view verb = field.text().value_or("");
  if (!std::ranges::all_of(verb, absl::ascii_isgraph))
    field.fail_expecting("the end of a URL, such as filter");
  return std::string(verb);
}

void read_managed_resources(const Field& list, const Schema& item, ExtenderConfig& extender) {
  for (const Field& resource : list.items()) {
    allow_only(resource, item);
    const Name name = read_qualified_name(resource["name"], "resource name");
    if (!name.text().contains('/') || name.text().contains("kubernetes.io/"))
      resource["name"].fail_expecting("an extended resource, such as example.com/gpu");
    extender.managed_resources.push_back(name);
    if (resource["ignoredByScheduler"].boolean().value_or(false)) extender.ignored_resources.push_back(name);
  }
}

ExtenderConfig read_extender(const Field& field, const Schema& schema) {
  allow_only(field, schema);
  ExtenderConfig extender{.peer = read_peer(field["urlPrefix"], field["tlsConfig"]),
                          .filter_verb = read_verb(field["filterVerb"]),
                          .prioritize_verb = read_verb(field["prioritizeVerb"]),
                          .bind_verb = read_verb(field["bindVerb"]),
                          .preempt_verb = read_verb(field["preemptVerb"]),
                          .weight = field["weight"].integer(0, kHeaviestExtender).value_or(0),
                          .caches_nodes = field["nodeCacheCapable"].boolean().value_or(false),
                          .ignorable = field["ignorable"].boolean().value_or(false)};
  if (!extender.prioritize_verb.empty() && extender.weight == 0)
    field["weight"].fail("must be 1 or more with a prioritizeVerb");
  if (const auto timeout = field["httpTimeout"].duration(); timeout > absl::ZeroDuration())
    extender.timeout = *timeout;
  read_managed_resources(field["managedResources"], schema["managedResources"].each(), extender);

  PeerAddress& peer = extender.peer;
  if (field["enableHTTPS"].boolean().value_or(false) && (peer.ca + peer.ca_file).empty() && !peer.insecure &&
      absl::StartsWithIgnoreCase(peer.url, "https")) {
    field["enableHTTPS"].note("with no CA, the extender's certificate is not verified, as in kube-scheduler");
    peer.insecure = true;
  }
  return extender;
}

}  // namespace

ExtenderSpec ExtenderConfig::spec() const {
  return {.url = Name(peer.url),
          .managed = managed_resources,
          .advises = !(filter_verb + prioritize_verb + preempt_verb).empty(),
          .binds = !bind_verb.empty()};
}

Schema extenders_schema() {
  auto verb = [](std::string name) { return Schema::text(253).as(std::move(name)); };
  Schema resource = Schema::object({Schema::text(317).as("name").needed(),
                                    Schema::boolean().as("ignoredByScheduler", "No node has to offer it.")});
  return Schema::list(
      Schema::object(
          {peer_url_schema().as("urlPrefix").needed(), verb("filterVerb"), verb("prioritizeVerb"),
           verb("bindVerb"), verb("preemptVerb"), Schema::integer(0, kHeaviestExtender).as("weight"),
           Schema::boolean().as("enableHTTPS", "With no CA, the certificate is then not verified."),
           tls_schema().as("tlsConfig"), duration_schema().as("httpTimeout", "Default: 5s."),
           Schema::boolean().as("nodeCacheCapable", "It is sent the nodes' names only."),
           Schema::list(std::move(resource), kMaxListedResources)
               .as("managedResources", "It sees only pods that request one of these. Default: all pods."),
           Schema::boolean().as("ignorable", "Its pods are scheduled without it when it fails.")}),
      kMostListedExtenders);
}

std::vector<ExtenderConfig> read_extenders(const Field& list) {
  const Schema schema = extenders_schema();
  std::vector<ExtenderConfig> extenders;
  bool any_binds = false;
  for (const Field& item : list.items()) {
    if (extenders.size() == kMostListedExtenders) {
      list.fail(absl::StrCat("lists more than the limit of ", kMostListedExtenders, " extenders"));
      break;
    }
    const bool binds = !extenders.emplace_back(read_extender(item, schema.each())).bind_verb.empty();
    if (binds && std::exchange(any_binds, true)) item["bindVerb"].fail("only one extender may bind");
  }
  return extenders;
}

}  // namespace muster
