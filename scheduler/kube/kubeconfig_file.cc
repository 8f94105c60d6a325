#include "scheduler/kube/kubeconfig_file.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <stdexcept>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include "scheduler/kube/json.h"
#include "scheduler/kube/read_file.h"
#include "scheduler/kube/route.h"
#include "scheduler/kube/transport.h"

namespace muster::kube {
namespace {

// Thrown, as yaml-cpp throws, and turned into a Status before it leaves this file.
struct BadKubeconfig : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string in_quotes(std::string_view text) { return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\""); }

// A YAML value that knows its file, line and path. A missing or null one reads as empty.
class Field {
 public:
  Field(std::string file, int line, std::string path, const YAML::Node& node)
      : file_(std::move(file)), line_(line), path_(std::move(path)), node_(node) {}
  Field(const Field&) = default;
  Field& operator=(const Field&) = delete;  // Assigning a YAML::Node would change the document.

  [[noreturn]] void fail(std::string_view why) const {
    throw BadKubeconfig(absl::StrCat(file_, ":", line_, ": ", path_, path_.empty() ? "" : ": ", why));
  }

  bool present() const { return !node_.IsNull() && !(node_.IsScalar() && node_.Scalar().empty()); }

  std::vector<std::pair<std::string, Field>> members() const {
    std::vector<std::pair<std::string, Field>> members;
    if (!present()) return members;
    if (!node_.IsMap()) fail("expected a mapping");
    std::set<std::string> seen;
    for (const auto& pair : node_) {
      const std::string key = pair.first.Scalar();
      const Field member(file_, pair.first.Mark().line + 1, path_to(key), pair.second);
      if (key == "<<") member.fail("YAML merge keys are not supported");
      if (!seen.insert(key).second) member.fail("given twice");
      members.emplace_back(key, member);
    }
    return members;
  }

  Field operator[](std::string_view name) const {
    for (const auto& [key, member] : members()) {
      if (key == name) return member;
      if (absl::EqualsIgnoreCase(key, name)) member.fail(absl::StrCat("must be spelled ", name));
    }
    return {file_, line_, path_to(name), YAML::Node()};
  }

  std::vector<Field> items() const {
    std::vector<Field> items;
    if (!present()) return items;
    if (!node_.IsSequence()) fail("expected a list");
    for (const YAML::Node& item : node_) {
      items.emplace_back(file_, item.Mark().line + 1, absl::StrCat(path_, "[", items.size(), "]"), item);
    }
    return items;
  }

  std::string text() const {
    if (!present()) return "";
    if (!node_.IsScalar()) fail("expected a string");
    return node_.Scalar();
  }

  bool flag() const {
    bool value = false;
    if (present() && !YAML::convert<bool>::decode(node_, value)) fail("expected true or false");
    return value;
  }

  // Relative paths start from the folder of the file that holds them.
  std::string file_path() const {
    if (!present()) return "";
    return (std::filesystem::absolute(file_).parent_path() / text()).string();
  }

  std::string file_content() const {
    absl::StatusOr<std::string> content = read_file(file_path());
    if (!content.ok()) fail(content.status().message());
    if (content->empty()) fail(file_path() + " is empty");
    return *std::move(content);
  }

  std::string base64() const {
    std::string bytes;
    if (!absl::Base64Unescape(text(), &bytes)) fail("expected base64");
    return bytes;
  }

  // Aliases can repeat a value without end, so `values_left` bounds the work.
  Json json(int& values_left) const {
    if (--values_left < 0) fail("holds too many values");
    if (node_.IsMap()) {
      Json::Object object;
      for (const auto& [key, member] : members()) object[key] = member.json(values_left);
      return object;
    }
    if (node_.IsSequence()) {
      Json::Array array;
      for (const Field& item : items()) array.push_back(item.json(values_left));
      return array;
    }
    if (node_.IsNull()) return nullptr;
    const bool quoted = node_.Tag() == "!";
    return quoted ? Json(text()) : Json::parse(text()).value_or(text());
  }

 private:
  std::string path_to(std::string_view key) const {
    return absl::StrCat(path_, path_.empty() ? "" : ".", absl::Utf8SafeCEscape(key));
  }

  std::string file_;
  int line_;
  std::string path_;
  YAML::Node node_;
};

Field parse_file(const std::string& path) {
  const absl::StatusOr<std::string> text = read_file(path);
  if (!text.ok()) throw BadKubeconfig(std::string(text.status().message()));
  std::vector<Field> documents;
  try {
    for (const YAML::Node& document : YAML::LoadAll(*text)) {
      if (!document.IsNull()) documents.emplace_back(path, document.Mark().line + 1, "", document);
    }
  } catch (const YAML::DeepRecursion& error) {
    throw BadKubeconfig(absl::StrCat(path, ":", error.mark.line + 1, ": nested too deeply"));
  } catch (const YAML::Exception& error) {
    throw BadKubeconfig(
        absl::StrCat(path, ":", error.mark.line + 1, ": malformed YAML: ", absl::CEscape(error.msg)));
  }
  if (documents.size() > 1)
    documents[1].fail("a kubeconfig is one YAML document; list several files in KUBECONFIG");
  return documents.empty() ? Field(path, 1, "", YAML::Node()) : documents.front();
}

// The body of the context, cluster or user called `name`. If there is none, `reference` is at fault.
Field find_entry(const std::vector<Field>& files, const std::string& kind, const Field& reference,
                 const std::string& name) {
  for (const Field& file : files) {
    std::optional<Field> found;
    for (const Field& entry : file[kind + "s"].items()) {
      if (entry["name"].text() != name) continue;
      if (found) entry["name"].fail(absl::StrCat("a second ", kind, " is named ", in_quotes(name)));
      found.emplace(entry[kind]);
    }
    if (found) return *found;
  }
  reference.fail(absl::StrCat("no ", kind, " is named ", in_quotes(name)));
}

Field find_entry(const std::vector<Field>& files, const std::string& kind, const Field& reference) {
  return find_entry(files, kind, reference, reference.text());
}

// The bytes of `name`-data, which excludes its twin `name`, a file.
std::string inline_data(const Field& entry, const std::string& name) {
  const Field data = entry[name + "-data"];
  if (data.present() && entry[name].present())
    data.fail(absl::StrCat("cannot be given together with ", name));
  return data.base64();
}

// The path in `field`, once the file has proved readable.
std::string readable_path(const Field& field) {
  if (field.present()) field.file_content();
  return field.file_path();
}

void read_cluster(const Field& cluster, const std::string& master, ConnectionSettings& settings) {
  if (master.empty()) {  // The name to verify belongs to the server that --master replaces.
    const Field server = cluster["server"];
    if (!server.present()) server.fail("missing");
    if (const auto url = parse_server_url(server.text()); !url.ok()) server.fail(url.status().message());
    settings.server = server.text();
    settings.tls_server_name = cluster["tls-server-name"].text();
  }
  settings.certificate_authority = inline_data(cluster, "certificate-authority");
  if (const Field file = cluster["certificate-authority"]; file.present()) {
    settings.certificate_authority = file.file_content();
  }
  const Field insecure = cluster["insecure-skip-tls-verify"];
  settings.insecure_skip_tls_verify = insecure.flag();
  if (insecure.flag() && !settings.certificate_authority.empty()) {
    insecure.fail("cannot be given together with a certificate authority");
  }
  if (const Field proxy = cluster["proxy-url"]; proxy.present()) {
    if (const auto url = parse_proxy_url(proxy.text()); !url.ok()) proxy.fail(url.status().message());
    settings.proxy_url = proxy.text();
  }
}

Json cluster_info(const Field& cluster, const ConnectionSettings& settings) {
  Json info = Json::Object{{"server", settings.server}};
  if (!settings.tls_server_name.empty()) info["tls-server-name"] = settings.tls_server_name;
  if (settings.insecure_skip_tls_verify) info["insecure-skip-tls-verify"] = true;
  if (!settings.proxy_url.empty()) info["proxy-url"] = settings.proxy_url;
  if (!settings.certificate_authority.empty()) {
    info["certificate-authority-data"] = absl::Base64Escape(settings.certificate_authority);
  }
  for (const Field& extension : cluster["extensions"].items()) {
    if (extension["name"].text() != "client.authentication.k8s.io/exec") continue;
    int values_left = 1000;
    info["config"] = extension["extension"].json(values_left);
  }
  return info;
}

ExecPlugin read_exec(const Field& exec, const Field& cluster, const ConnectionSettings& settings) {
  ExecPlugin plugin{.api_version = exec["apiVersion"].text(),
                    .command = exec["command"].text(),
                    .install_hint = exec["installHint"].text()};
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    exec["apiVersion"].fail(
        "expected client.authentication.k8s.io/v1 or client.authentication.k8s.io/v1beta1");
  }
  if (plugin.command.empty()) exec["command"].fail("missing");
  if (plugin.command.contains('/')) plugin.command = exec["command"].file_path();
  if (absl::EqualsIgnoreCase(exec["interactiveMode"].text(), "Always")) {
    exec["interactiveMode"].fail("muster gives a plugin no terminal; use IfAvailable or Never");
  }
  for (const Field& argument : exec["args"].items()) plugin.args.push_back(argument.text());
  for (const Field& variable : exec["env"].items()) {
    if (!variable["name"].present()) variable["name"].fail("missing");
    plugin.env[variable["name"].text()] = variable["value"].text();
  }
  Json info = Json::Object{{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}};
  info["spec"]["interactive"] = false;
  if (exec["provideClusterInfo"].flag()) info["spec"]["cluster"] = cluster_info(cluster, settings);
  plugin.env["KUBERNETES_EXEC_INFO"] = info.dump();
  return plugin;
}

void read_impersonation(const Field& user, ConnectionSettings& settings) {
  const auto add = [&](const std::string& header, const Field& value) {
    if (!value.present()) return;
    if (!user["as"].present()) value.fail("needs `as`, the user to impersonate");
    if (std::ranges::any_of(value.text(), absl::ascii_iscntrl)) value.fail("holds a control character");
    settings.headers.emplace_back(header, value.text());
  };
  add("Impersonate-User", user["as"]);
  add("Impersonate-Uid", user["as-uid"]);
  for (const Field& group : user["as-groups"].items()) add("Impersonate-Group", group);
  for (const auto& [key, values] : user["as-user-extra"].members()) {
    for (const Field& value : values.items()) add("Impersonate-Extra-" + url_escape(key), value);
  }
}

void read_user(const Field& user, const Field& cluster, ConnectionSettings& settings) {
  if (user["auth-provider"].present()) user["auth-provider"].fail("not supported; use an exec plugin");
  for (const char* name : {"username", "password"}) {
    if (user[name].present())
      user[name].fail("basic authentication is not supported; use a token or a client certificate");
  }
  settings.token = user["token"].text();
  settings.token_file = readable_path(user["tokenFile"]);
  settings.client_certificate = inline_data(user, "client-certificate");
  settings.client_key = inline_data(user, "client-key");
  settings.client_certificate_file = readable_path(user["client-certificate"]);
  settings.client_key_file = readable_path(user["client-key"]);
  if (settings.client_key.empty() && settings.client_key_file.empty()) {
    if (!settings.client_certificate.empty() || !settings.client_certificate_file.empty()) {
      user["client-key"].fail("missing, and the client certificate needs it");
    }
  } else if (settings.client_certificate.empty() && settings.client_certificate_file.empty()) {
    user["client-certificate"].fail("missing, and the client key needs it");
  }
  if (user["exec"].present()) settings.exec = read_exec(user["exec"], cluster, settings);
  read_impersonation(user, settings);
}

ConnectionSettings read_current_context(const std::vector<std::string>& paths, const ConnectionFlags& flags) {
  const std::string& master = flags.master;
  std::vector<Field> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) files.push_back(parse_file(path));
  ConnectionSettings settings{.origin = absl::StrJoin(paths, ":"), .server = master};

  const auto chooser =
      std::ranges::find_if(files, [](const Field& file) { return file["current-context"].present(); });
  if (chooser == files.end() && flags.context.empty()) {
    if (!master.empty()) return settings;
    files.front()["current-context"].fail("missing; set it with `kubectl config use-context`");
  }
  const Field reference = flags.context.empty() ? (*chooser)["current-context"] : files.front()["contexts"];
  const std::string name = flags.context.empty() ? reference.text() : flags.context;
  const Field context = find_entry(files, "context", reference, name);
  absl::StrAppend(&settings.origin, ", context ", in_quotes(name));
  settings.context_namespace = context["namespace"].text();

  const Field cluster_name = context["cluster"];
  if (!cluster_name.present() && master.empty()) cluster_name.fail("missing");
  const Field cluster = cluster_name.present() ? find_entry(files, "cluster", cluster_name) : cluster_name;
  read_cluster(cluster, master, settings);
  if (context["user"].present()) read_user(find_entry(files, "user", context["user"]), cluster, settings);
  return settings;
}

}  // namespace

absl::StatusOr<ConnectionSettings> read_kubeconfig_files(const std::vector<std::string>& paths,
                                                         const ConnectionFlags& flags) {
  try {
    return read_current_context(paths, flags);
  } catch (const BadKubeconfig& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

}  // namespace muster::kube
