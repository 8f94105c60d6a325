#include "scheduler/explain/remedies.h"

#include <algorithm>
#include <ranges>

namespace muster::explain {
namespace {

constexpr size_t kMaxRemedies = 5;

struct Dose {
  const Adjustment* adjustment;
  int64_t amount;

  bool operator==(const Dose&) const = default;
};
using Treatment = std::vector<Dose>;
using enum Sandbox::Company;

void add_in_full(Treatment& treatment, const Bundle& bundle) {
  for (const Adjustment& adjustment : bundle) treatment.emplace_back(&adjustment, adjustment.most);
}

// All findings are first made without the other gangs that wait, which is cheap. Then each is checked with
// them.
class RemedySearch {
 public:
  explicit RemedySearch(Sandbox& sandbox) : sandbox_(sandbox) {}

  // Returns whether the treatment works, though what is left of it may be known already.
  bool consider(const Treatment& whole) {
    if (!works(whole, kAlone)) return false;
    Treatment least = whole;
    drop_needless(least, kAlone);
    // Alone it starts as it is, so only the gangs ahead are in its way.
    if (least.empty()) {
      findings_.emplace_back(whole);
      return true;
    }
    auto is_known = [&](const Finding& known) {
      return std::ranges::equal(known.least, least, {}, &Dose::adjustment, &Dose::adjustment);
    };
    const auto known = std::ranges::find_if(findings_, is_known);
    if (known != findings_.end()) {
      findings_.emplace_back(whole, known->least);
      return true;
    }
    for (Dose& dose : least) shrink(least, dose, 1, kAlone);
    if (!sandbox_.out_of_time()) findings_.emplace_back(whole, std::move(least));
    return true;
  }

  // Settles the findings so far. Those that hold as they are come first in time, but keep their place in the
  // list.
  void check(std::vector<Remedy>& remedies) {
    std::vector<Finding> findings = std::exchange(findings_, {});
    std::vector<Treatment> sound;
    std::vector<Treatment> unsound;
    for (auto& [whole, least, remedy] : findings) {
      if (least.empty() || std::ranges::contains(sound, least)) continue;
      const bool holds = !std::ranges::contains(unsound, least) && works(least, kWithRivals);
      (holds ? sound : unsound).push_back(least);
      if (holds) remedy = remedy_of(least, true);
    }
    for (auto& [whole, least, remedy] : findings) {
      if (remedies.size() == kMaxRemedies) break;
      if (!std::ranges::contains(sound, least)) remedy = past_rivals(whole, least);
      if (!remedy.steps.empty() && !std::ranges::contains(remedies, remedy.steps, &Remedy::steps))
        remedies.push_back(std::move(remedy));
    }
  }

 private:
  struct Finding {
    Treatment whole;
    Treatment least;
    Remedy remedy;
  };

  std::pair<Variation, std::vector<Step>> apply(const Treatment& treatment) const {
    std::pair<Variation, std::vector<Step>> result(sandbox_.unchanged(), {});
    for (const auto& [adjustment, amount] : treatment)
      result.second.push_back(adjustment->apply(result.first, amount));
    return result;
  }

  bool works(const Treatment& treatment, Sandbox::Company company) {
    if (sandbox_.out_of_time()) return false;
    const Trial trial = sandbox_.attempt(apply(treatment).first, company);
    last_evictions_ = static_cast<int>(trial.victims.size());
    return trial.starts;
  }

  // The first go first, so that an alternative to a queue's terms is found as well as they are.
  void drop_needless(Treatment& treatment, Sandbox::Company company) {
    for (size_t i = 0; i < treatment.size();) {
      Treatment fewer = treatment;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
      if (works(fewer, company)) {
        treatment = std::move(fewer);
      } else {
        ++i;
      }
    }
  }

  // `dose` is one of the treatment's, and works as it is. Small amounts are likelier, and cheaper to try.
  void shrink(const Treatment& treatment, Dose& dose, int64_t least, Sandbox::Company company) {
    int64_t enough = dose.amount;
    for (int64_t stride = 1; least < enough; stride = std::min(stride * 2, enough)) {
      dose.amount = std::min(least + stride - 1, least + (enough - least) / 2);
      if (works(treatment, company)) {
        enough = dose.amount;
      } else {
        least = dose.amount + 1;
      }
    }
    dose.amount = enough;
  }

  // One that is tried with rivals was the last try.
  Remedy remedy_of(const Treatment& treatment, bool with_rivals) const {
    return {apply(treatment).second, with_rivals ? last_evictions_ : 0, with_rivals};
  }

  // `least` left the room to a gang ahead, which more of it, or another part, may overcome. No steps if not.
  Remedy past_rivals(Treatment more, const Treatment& least) {
    if (works(more, kWithRivals)) {
      drop_needless(more, kWithRivals);
      for (Dose& dose : more) shrink(more, dose, 1, kWithRivals);
      if (works(more, kWithRivals)) return remedy_of(more, true);
    }
    return sandbox_.out_of_time() ? remedy_of(least, false) : Remedy();
  }

  Sandbox& sandbox_;
  std::vector<Finding> findings_;
  int last_evictions_ = 0;
};

}  // namespace

Variation with_all(const Sandbox& sandbox, const Bundle& bundle) {
  Variation variation = sandbox.unchanged();
  for (const Adjustment& adjustment : bundle) adjustment.apply(variation, adjustment.most);
  return variation;
}

void find_remedies(Sandbox& sandbox, const Candidates& candidates, Explanation& explanation) {
  RemedySearch search(sandbox);
  Treatment admission;
  add_in_full(admission, candidates.admission);
  search.consider(admission);
  Treatment everything = admission;
  for (const std::vector<Bundle>& group : candidates.alternatives) {
    for (const Bundle& bundle : group) {
      Treatment treatment = admission;
      add_in_full(treatment, bundle);
      if (search.consider(treatment)) break;
    }
  }
  search.check(explanation.remedies);
  if (explanation.remedies.empty()) {
    // Several things are in the way at once. The most drastic are the first to be dropped again.
    for (const std::vector<Bundle>& group : candidates.alternatives | std::views::reverse) {
      for (const Bundle& bundle : group) add_in_full(everything, bundle);
    }
    search.consider(everything);
    search.check(explanation.remedies);
  }
  std::ranges::stable_sort(explanation.remedies, {},
                           [](const Remedy& remedy) { return remedy.steps.size(); });
  explanation.complete = !sandbox.out_of_time();
}

}  // namespace muster::explain
