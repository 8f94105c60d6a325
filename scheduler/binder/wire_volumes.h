// What the binder reads of a claim, a volume and a node. See scheduler/kube/wire.h.
#pragma once

#include "scheduler/kube/wire.h"

namespace muster::binder {

struct LiveClaim {
  struct Spec {
    std::string volume_name;

    void fields(auto& f) { f("volumeName", 3, volume_name); }
  };

  kube::ObjectMeta metadata;
  Spec spec;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
  }
};

struct LiveVolume {
  struct ClaimRef {
    std::string ns;
    std::string name;
    std::string uid;

    void fields(auto& f) {
      f("namespace", 2, ns);
      f("name", 3, name);
      f("uid", 4, uid);
    }
  };
  struct Expression {
    std::string key;
    std::string op;
    std::vector<std::string> values;

    void fields(auto& f) {
      f("key", 1, key);
      f("operator", 2, op);
      f("values", 3, values);
    }
  };
  struct Term {
    std::vector<Expression> on_labels;
    std::vector<Expression> on_fields;

    void fields(auto& f) {
      f("matchExpressions", 1, on_labels);
      f("matchFields", 2, on_fields);
    }
  };
  struct Terms {
    std::vector<Term> any;

    void fields(auto& f) { f("nodeSelectorTerms", 1, any); }
  };
  struct Affinity {
    std::optional<Terms> required;

    void fields(auto& f) { f("required", 1, required); }
  };
  struct Spec {
    std::optional<ClaimRef> claim_ref;
    Affinity node_affinity;

    void fields(auto& f) {
      f("claimRef", 4, claim_ref);
      f("nodeAffinity", 9, node_affinity);
    }
  };
  struct Status {
    std::string phase;

    void fields(auto& f) { f("phase", 1, phase); }
  };

  kube::ObjectMeta metadata;
  Spec spec;
  Status status;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
    f("status", 3, status);
  }
};

struct LiveNode {
  kube::ObjectMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

}  // namespace muster::binder
