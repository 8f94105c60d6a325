// `muster explain`, `muster queues` and `muster status`: questions to the running scheduler. The caller's
// own credentials go to the API server alone.

#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <spawn.h>
#include <unistd.h>

#include "cmd/subcommand.h"
#include "scheduler/kube/blocking_client.h"
#include "scheduler/kube/route.h"
#include "scheduler/server/routes.h"
#include "scheduler/server/terminal.h"

namespace muster {
namespace {

using kube::Json;

constexpr const char* kExplainExamples = R"(  muster explain train-0
  muster explain gang/train
  muster explain pytorchjob/llama -n vision

It needs only permission to read the namespace's pods. docs/explain.md says how it reaches muster.)";

// The service proxy picks a replica at random, and only the leader knows the answer.
constexpr int kMaxTries = 25;

struct AskOptions {
  kube::ConnectionFlags connection;
  std::string service = "kube-system/muster";
  std::string url;
  std::string ns;
  std::string output;
  std::vector<std::string> words;
  bool all_namespaces = false;
};

class Caller {
 public:
  static absl::StatusOr<Caller> open(const AskOptions& options, const Options& outer) {
    absl::StatusOr<kube::ConnectionSettings> settings = connection_of(options.connection, outer);
    if (!settings.ok()) return settings.status();
    absl::StatusOr<kube::BlockingClient> api = kube::BlockingClient::open(*settings);
    if (!api.ok()) return api.status();
    return Caller(options, *std::move(settings), *std::move(api));
  }

  std::string ns() const {
    if (!options_.ns.empty()) return options_.ns;
    return settings_.context_namespace.empty() ? kube::own_namespace().value_or("default")
                                               : settings_.context_namespace;
  }

  // The pod of this name, or else any in the namespace, or with no namespace any at all. Null if there is
  // none.
  absl::StatusOr<Json> find_pod(const std::string& ns, const std::string& name = "") {
    const std::string pods =
        ns.empty() ? "/api/v1/pods" : absl::StrCat("/api/v1/namespaces/", kube::url_escape(ns), "/pods");
    if (!name.empty()) {
      absl::StatusOr<Json> pod = api_.fetch({.path = absl::StrCat(pods, "/", kube::url_escape(name))});
      if (!absl::IsNotFound(pod.status())) return pod;
    }
    for (const char* filter : {"&fieldSelector=spec.schedulerName!%3Ddefault-scheduler", ""}) {
      const absl::StatusOr<Json> list = api_.fetch({.path = absl::StrCat(pods, "?limit=1", filter)});
      if (!list.ok()) return list.status();
      if (!(*list)["items"].items().empty()) return (*list)["items"].items().front();
    }
    return Json();
  }

  void show_pod(const Json& pod) {
    if (!pod.is_null()) headers_.emplace_back(kPodUidHeader, pod["metadata"]["uid"].as_string());
  }

  // A token of the Service's viewer account, which may get /metrics and nothing else.
  absl::Status show_viewer_token() {
    const absl::StatusOr<kube::Url> url = kube::parse_server_url(options_.url);
    if (!options_.url.empty() &&
        !(url.ok() && (url->host == "127.0.0.1" || url->host == "localhost" || url->host == "::1")))
      return absl::InvalidArgumentError(
          "a token goes only through the Service or to a loopback --url, such as that of `kubectl "
          "port-forward`");
    const absl::StatusOr<Json> reply =
        api_.fetch({.method = "POST",
                    .path = absl::StrCat(service_path("serviceaccounts/"), "-viewer/token"),
                    .body = Json(Json::Object{{"spec", Json::Object{{"expirationSeconds", 600}}}}).dump()});
    if (!reply.ok())
      return absl::PermissionDeniedError(
          absl::StrCat("cannot get a viewer's token: ", reply.status().message()));
    headers_.emplace_back(kTokenHeader, (*reply)["status"]["token"].as_string());
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> ask(std::string path) const {
    // muster signs its own certificate unless given one, and the service proxy checks it no more than this.
    kube::ConnectionSettings settings{.server = options_.url, .insecure_skip_tls_verify = true};
    if (options_.url.empty()) {
      settings = settings_;
      path = absl::StrCat(service_path("services/https:"), ":https/proxy", path);
    }
    settings.headers.append_range(headers_);
    absl::StatusOr<kube::BlockingClient> client = kube::BlockingClient::open(std::move(settings));
    if (!client.ok()) return client.status();
    if (options_.output == "json") absl::StrAppend(&path, "?", kJsonQuery);
    for (int tries = 1;; ++tries) {
      absl::StatusOr<kube::Response> reply = client->send({.path = path});
      if (reply.ok() && reply->ok()) return std::move(reply->body);
      if (!reply.ok() || !reply->content_type.starts_with("text/plain")) return unreachable(reply);
      // A 403 may be for a pod so new that muster has yet to see it.
      const bool passing = (reply->status == 503 && reply->body.contains("standby")) ||
                           reply->status == 429 || (reply->status == 403 && tries < 4);
      if (!passing || tries == kMaxTries)
        return absl::UnknownError(for_terminal(absl::StripAsciiWhitespace(reply->body)));
      absl::SleepFor(absl::Milliseconds(reply->status == 503 ? 20 : 200));
    }
  }

 private:
  Caller(const AskOptions& options, kube::ConnectionSettings settings, kube::BlockingClient api)
      : options_(options), settings_(std::move(settings)), api_(std::move(api)) {}

  // Up to and with the Service's name.
  std::string service_path(std::string_view collection) const {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(options_.service, absl::MaxSplits('/', 1));
    return absl::StrCat("/api/v1/namespaces/", kube::url_escape(parts.first), "/", collection,
                        kube::url_escape(parts.second));
  }

  absl::Status unreachable(const absl::StatusOr<kube::Response>& reply) const {
    if (!options_.url.empty())
      return absl::UnavailableError(
          absl::StrCat("cannot reach muster at ", options_.url, ": ", kube::describe(reply)));
    return absl::UnavailableError(
        absl::StrCat("cannot reach muster through Service ", options_.service, ": ", kube::describe(reply),
                     "\nIf it is installed under another name or namespace, pass --service. For a muster "
                     "outside the cluster, pass its address, such as "
                     "--url=https://127.0.0.1:10259."));
  }

  const AskOptions& options_;
  kube::ConnectionSettings settings_;
  kube::BlockingClient api_;
  std::vector<std::pair<std::string, std::string>> headers_;
};

// The kind and the name, from `KIND/NAME`, `KIND NAME` or `NAME`.
absl::StatusOr<std::pair<std::string, std::string>> subject_of(const std::vector<std::string>& words) {
  const std::string text = absl::StrJoin(words, "/");
  auto is_allowed = [](unsigned char c) {
    return absl::ascii_isalnum(c) || std::string_view("-._/").contains(static_cast<char>(c));
  };
  std::pair<std::string, std::string> subject =
      absl::StrSplit(text.contains('/') ? text : absl::StrCat(kAnyKind, "/", text), absl::MaxSplits('/', 1));
  auto& [kind, name] = subject;
  if (kind.empty() || name.empty() || !std::ranges::all_of(text, is_allowed))
    return absl::InvalidArgumentError(
        absl::StrCat("\"", for_terminal(text), "\" is not a NAME or a KIND/NAME"));
  absl::AsciiStrToLower(&kind);
  const std::map<std::string, std::string> short_names = {
      {"po", "pod"},          {"pods", "pod"},   {"deploy", "deployment"}, {"rs", "replicaset"},
      {"sts", "statefulset"}, {"cj", "cronjob"}, {"pg", "podgroup"},       {"lws", "leaderworkerset"}};
  if (short_names.contains(kind)) kind = short_names.at(kind);
  return subject;
}

// What the pod itself says, for when muster cannot be asked.
std::string last_word_of(const Json& pod) {
  for (const Json& condition : pod["status"]["conditions"].items()) {
    if (condition["type"].as_string() == "PodScheduled" && !condition["message"].as_string().empty())
      return absl::StrCat("\nThe pod's status says: ", for_terminal(condition["message"].as_string()));
  }
  return "";
}

absl::Status run_explain(Caller& caller, const AskOptions& options) {
  const auto subject = subject_of(options.words);
  if (!subject.ok()) return subject.status();
  const auto& [kind, name] = *subject;
  const std::string ns = caller.ns();
  const bool may_be_pod = kind == "pod" || kind == kAnyKind;
  const absl::StatusOr<Json> pod = caller.find_pod(ns, may_be_pod ? name : "");
  if (!pod.ok()) return pod.status();
  if (pod->is_null())
    return absl::NotFoundError(absl::StrCat("there is no pod in namespace \"", for_terminal(ns), "\""));
  caller.show_pod(*pod);
  if (const absl::Status shown = options.all_namespaces ? caller.show_viewer_token() : absl::OkStatus();
      !shown.ok())
    return shown;

  const absl::StatusOr<std::string> answer = caller.ask(absl::StrCat(kExplainPath, ns, "/", kind, "/", name));
  if (answer.ok()) return print(*answer);
  const bool is_the_one = may_be_pod && (*pod)["metadata"]["name"].as_string() == name;
  return absl::UnknownError(absl::StrCat(answer.status().message(), is_the_one ? last_word_of(*pod) : ""));
}

absl::Status run_queues(Caller& caller, const AskOptions& /*options*/) {
  const absl::StatusOr<Json> own = caller.find_pod(caller.ns());
  const Json pod = own.ok() && !own->is_null() ? *own : caller.find_pod("").value_or(Json());
  caller.show_pod(pod);
  const absl::StatusOr<std::string> answer = caller.ask(kQueuesPath);
  if (answer.ok()) return print(*answer);
  if (!own.ok()) return own.status();
  if (!pod.is_null() || absl::IsUnavailable(answer.status())) return answer.status();
  return absl::PermissionDeniedError(
      absl::StrCat("muster shows its queues to those who can read some pod, and namespace \"",
                   for_terminal(caller.ns()), "\" has none; pass --namespace"));
}

absl::Status open_in_browser(const std::string& page) {
  std::string path = std::filesystem::temp_directory_path() / "muster-status-XXXXXX.html";
  const int file = mkstemps(path.data(), static_cast<int>(std::string_view(".html").size()));
  if (file < 0 || close(file) != 0 || !(std::ofstream(path) << page << std::flush))
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", path));
  std::string opener = "xdg-open";
  const std::array<char*, 3> arguments = {opener.data(), path.data(), nullptr};
  posix_spawnp(nullptr, opener.c_str(), nullptr, nullptr, arguments.data(), environ);
  return print(absl::StrCat("file://", path, "\n"));
}

absl::Status run_status(Caller& caller, const AskOptions& /*options*/) {
  const absl::Status token = caller.show_viewer_token();  // The page may be open to all.
  const absl::StatusOr<std::string> page = caller.ask(kStatusPath);
  if (!page.ok()) return token.ok() || absl::IsUnavailable(page.status()) ? page.status() : token;
  return isatty(STDOUT_FILENO) != 0 ? open_in_browser(*page) : print(*page);
}

}  // namespace

void add_questions(CLI::App& app, const Options& outer, Subcommands& subcommands) {
  const auto options = std::make_shared<AskOptions>();
  auto add = [&](const char* name, const char* help,
                 absl::Status (*run)(Caller&, const AskOptions&)) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    add_connection(command, options->connection);
    command
        .add_option("--service", options->service,
                    "muster's Service, which the API server passes the question to")
        ->envname("MUSTER_SERVICE")
        ->type_name("NAMESPACE/NAME")
        ->check(
            [](const std::string& text) { return text.contains('/') ? "" : "write it as NAMESPACE/NAME"; })
        ->capture_default_str();
    command.add_option("--url", options->url, "Ask muster at this address instead")
        ->envname("MUSTER_URL")
        ->type_name("URL");
    subcommands.emplace_back(&command, [options, &outer, run] {
      absl::StatusOr<Caller> caller = Caller::open(*options, outer);
      return caller.ok() ? run(*caller, *options) : caller.status();
    });
    return command;
  };
  CLI::App& explain = add("explain", "Say why a job waits, and what would start it", run_explain);
  explain.footer(kExplainExamples);
  explain.add_option("subject", options->words, "A pod, a gang or an owner")
      ->required()
      ->expected(1, 2)
      ->take_all()
      ->type_name("[KIND/]NAME");
  explain.add_flag(
      "-A,--all-namespaces", options->all_namespaces,
      "Name the gangs and budgets of other namespaces too, with the permission that `status` needs");
  CLI::App& queues =
      add("queues", "Print the queues with their quota, share, use and waiting work", run_queues);
  for (CLI::App* command : {&explain, &queues}) {
    command->add_option("-n,--namespace", options->ns, "Default: the context's")->type_name("NAME");
    add_output(*command, options->output);
  }
  add("status", "Open the status page in a browser, or write it to a pipe", run_status);
}

}  // namespace muster
