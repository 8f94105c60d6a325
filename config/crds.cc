#include "config/crds.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <yaml-cpp/emitter.h>

#include "config/objects.h"
#include "config/schema.h"

namespace muster {
namespace {

struct PrinterColumn {
  const char* name;
  const char* type;
  const char* path;
  bool wide = false;
};

struct Definition {
  ObjectKind kind;
  const char* short_name;
  Schema root;
  std::vector<PrinterColumn> columns;
};

Schema any_text() { return {.type = Schema::Type::kText}; }
Schema any_integer() { return {.type = Schema::Type::kInteger}; }
Schema any_number() { return {.type = Schema::Type::kNumber}; }
Schema text_map() { return {.type = Schema::Type::kMap, .parts = {any_text()}}; }

Schema root_schema(std::string about, Schema spec, std::vector<Schema> status) {
  const Schema condition =
      Schema::object({any_text().as("type").needed(), any_text().as("status").needed(),
                      any_text().as("reason"), any_text().as("message"), any_text().as("lastTransitionTime"),
                      any_integer().as("observedGeneration")});
  status.push_back(any_integer().as("observedGeneration", "The generation that muster last read."));
  status.push_back(Schema{.type = Schema::Type::kList, .parts = {condition}}.as(
      "conditions", "Accepted says whether the object is in force, and why not."));
  // A rule is priced by the longest name that the schema allows.
  Schema metadata = Schema::object({Schema::text(253).as("name")});
  return Schema::object({any_text().as("apiVersion"), any_text().as("kind"),
                         std::move(metadata).as("metadata"), std::move(spec).as("spec"),
                         Schema::object(std::move(status)).as("status")})
      .as("", std::move(about));
}

Schema with_label_safe_name(Schema root) {
  return std::move(root).where("size(self.metadata.name) <= 63",
                               "pods give the name in a label, so it has at most 63 characters");
}

Definition queue_definition() {
  Schema gpus = Schema::object({any_number().as("quota"), any_number().as("used"), any_number().as("share"),
                                any_number().as("waiting")});
  Schema root = root_schema(
      "A team's share of the cluster. Its status counts the queues below it too.", queue_schema(),
      {text_map().as("used", "What counts against the quota."),
       text_map().as("share", "The queue's fair share."),
       text_map().as("waiting", "What its waiting pods ask for."),
       std::move(gpus).as("gpus", "Of all vendors together."), any_integer().as("runningPods"),
       any_integer().as("waitingPods"), any_integer().as("waitingGangs", "A lone pod is a gang of one.")});
  return {ObjectKind::kQueue,
          "mq",
          with_label_safe_name(std::move(root))
              .where("!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name",
                     "a queue cannot be its own parent"),
          {{"Parent", "string", ".spec.parent"},
           {"GPU-Quota", "number", ".status.gpus.quota"},
           {"GPU-Share", "number", ".status.gpus.share"},
           {"GPUs-Used", "number", ".status.gpus.used"},
           {"GPUs-Waiting", "number", ".status.gpus.waiting"},
           {"Gangs-Waiting", "integer", ".status.waitingGangs"}}};
}

Definition shard_definition(std::span<const PluginTraits> plugins) {
  Schema root = root_schema("A set of nodes, and plugin settings for it.", shard_schema(plugins),
                            {any_integer().as("nodes"), any_number().as("gpus"),
                             any_text().as("owner", "The Lease of the processes that last served the shard."),
                             any_text().as("leader", "Which of those did.")});
  return {ObjectKind::kShard,
          "mshard",
          with_label_safe_name(std::move(root))
              .where("self.metadata.name != 'default' || !has(self.spec) || !has(self.spec.nodeSelector)",
                     "the shard default holds the nodes that no other matches, so it takes no nodeSelector"),
          {{"Nodes", "integer", ".status.nodes"},
           {"GPUs", "number", ".status.gpus"},
           {"Owner", "string", ".status.owner"},
           {"Leader", "string", ".status.leader", true}}};
}

Definition scheduler_definition(std::span<const PluginTraits> plugins) {
  return {
      ObjectKind::kScheduler, "mconfig",
      root_schema("The settings of the scheduler that it is named after.", scheduler_schema(plugins), {})};
}

class CrdWriter {
 public:
  std::string text() const { return absl::StrCat(out_.c_str(), "\n"); }

  void write(Definition definition) {
    const std::string kind(kind_name(definition.kind));
    const std::string plural = plural_name(definition.kind);
    definition.columns.append_range(std::array<PrinterColumn, 3>{
        {{"Accepted", "string", R"(.status.conditions[?(@.type=="Accepted")].status)"},
         {"Message", "string", R"(.status.conditions[?(@.type=="Accepted")].message)", true},
         {"Age", "date", ".metadata.creationTimestamp"}}});
    out_ << YAML::BeginDoc << YAML::BeginMap << "apiVersion" << "apiextensions.k8s.io/v1";
    out_ << "kind" << "CustomResourceDefinition";
    out_ << "metadata" << YAML::BeginMap << "name" << absl::StrCat(plural, ".", kObjectGroup) << YAML::EndMap;
    out_ << "spec" << YAML::BeginMap << "group" << std::string(kObjectGroup) << "scope" << "Cluster";
    out_ << "names" << YAML::BeginMap << "kind" << kind << "listKind" << kind + "List" << "plural" << plural;
    out_ << "singular" << absl::AsciiStrToLower(kind);
    write_names("shortNames", {definition.short_name});
    write_names("categories", {"muster"});
    out_ << YAML::EndMap << "versions" << YAML::BeginSeq << YAML::BeginMap;
    out_ << "name" << "v1" << "served" << true << "storage" << true;
    out_ << "subresources" << YAML::Flow << YAML::BeginMap << "status" << YAML::BeginMap << YAML::EndMap;
    out_ << YAML::EndMap << "additionalPrinterColumns" << YAML::BeginSeq;
    for (const auto& [name, type, path, wide] : definition.columns) {
      out_ << YAML::Flow << YAML::BeginMap << "name" << name << "type" << type << "jsonPath" << path;
      if (wide) out_ << "priority" << 1;
      out_ << YAML::EndMap;
    }
    out_ << YAML::EndSeq << "schema" << YAML::BeginMap << "openAPIV3Schema";
    write(definition.root);
    out_ << YAML::EndMap << YAML::EndMap << YAML::EndSeq << YAML::EndMap << YAML::EndMap;
  }

 private:
  void write(const Schema& schema) {
    if (schema.parts.empty() && schema.rules.empty() && schema.about.empty()) out_ << YAML::Flow;
    out_ << YAML::BeginMap;
    if (!schema.about.empty()) out_ << "description" << schema.about;
    write_type(schema);
    if (schema.nullable) out_ << "nullable" << true;
    if (!schema.choices.empty()) write_names("enum", schema.choices);
    if (!schema.pattern.empty()) out_ << "pattern" << YAML::SingleQuoted << schema.pattern;
    if (!schema.rules.empty()) {
      out_ << "x-kubernetes-validations" << YAML::BeginSeq;
      for (const auto& [expression, message] : schema.rules)
        out_ << YAML::BeginMap << "rule" << expression << "message" << message << YAML::EndMap;
      out_ << YAML::EndSeq;
    }
    write_parts(schema);
    out_ << YAML::EndMap;
  }

  void write_type(const Schema& schema) {
    struct Words {
      const char* type;
      const char* most;
    };
    // In the order of Schema::Type.
    constexpr std::array<Words, 8> kWords = {{{"object", ""},
                                              {"object", "maxProperties"},
                                              {"array", "maxItems"},
                                              {"string", "maxLength"},
                                              {"boolean", ""},
                                              {"integer", "maximum"},
                                              {"number", "maximum"},
                                              {"", "maximum"}}};
    const Words& words = kWords[std::to_underlying(schema.type)];
    if (schema.type == Schema::Type::kQuantity) {
      out_ << "x-kubernetes-int-or-string" << true;
    } else {
      out_ << "type" << words.type;
    }
    if (schema.least) out_ << "minimum" << *schema.least;
    if (schema.most) out_ << words.most << *schema.most;
  }

  void write_parts(const Schema& schema) {
    if (schema.parts.empty()) return;
    if (schema.type != Schema::Type::kObject) {
      out_ << (schema.type == Schema::Type::kMap ? "additionalProperties" : "items");
      return write(schema.each());
    }
    std::vector<std::string_view> required;
    out_ << "properties" << YAML::BeginMap;
    for (const Schema& field : schema.parts) {
      out_ << field.name;
      write(field);
      if (field.required) required.emplace_back(field.name);
    }
    out_ << YAML::EndMap;
    if (!required.empty()) write_names("required", required);
  }

  void write_names(const char* key, const std::vector<std::string_view>& names) {
    out_ << key << YAML::Flow << YAML::BeginSeq;
    for (const std::string_view name : names) out_ << std::string(name);
    out_ << YAML::EndSeq;
  }

  YAML::Emitter out_;
};

}  // namespace

std::string crd_documents(std::span<const PluginTraits> plugins) {
  CrdWriter writer;
  writer.write(queue_definition());
  writer.write(shard_definition(plugins));
  writer.write(scheduler_definition(plugins));
  return writer.text();
}

}  // namespace muster
