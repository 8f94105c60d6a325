#include "scheduler/explain/remedies.h"

#include <algorithm>
#include <ranges>

namespace muster::explain {
namespace {

constexpr size_t kMaxRemedies = 5;

struct Dose {
  const Adjustment* adjustment;
  int64_t amount;
};
using Treatment = std::vector<Dose>;
using enum Sandbox::Company;

void add_in_full(Treatment& treatment, const Bundle& bundle) {
  for (const Adjustment& adjustment : bundle) treatment.emplace_back(&adjustment, adjustment.most);
}

// Most tries leave out the other gangs that wait, which makes them cheap. Only a finding is checked with
// them.
class RemedySearch {
 public:
  RemedySearch(Sandbox& sandbox, const Inquiry& inquiry) : sandbox_(sandbox), inquiry_(inquiry) {}

  // Returns whether the treatment works, though what is left of it may be known already.
  bool consider(Treatment treatment) {
    if (remedies.size() == kMaxRemedies || !works(treatment, kAlone)) return false;
    const Treatment whole = treatment;
    drop_needless(treatment, kAlone);
    // What works alone may leave the room to a gang ahead, which more of it, or another part, may overcome.
    if (!sandbox_.facts().rivals.empty() && !works(treatment, kWithRivals) && !timed_out) {
      treatment = whole;
      if (!works(treatment, kWithRivals)) return false;
      drop_needless(treatment, kWithRivals);
    }
    auto parts = treatment | std::views::transform(&Dose::adjustment) | std::ranges::to<std::vector>();
    if (treatment.empty() || std::ranges::contains(tried_, parts)) return !treatment.empty();
    tried_.push_back(std::move(parts));

    Treatment alone = treatment;
    for (Dose& dose : alone) shrink(alone, dose, 1, kAlone);
    if (timed_out) return false;
    if (!sandbox_.facts().rivals.empty() && !works(alone, kWithRivals)) {
      for (auto [dose, least] : std::views::zip(treatment, alone))
        shrink(treatment, dose, least.amount, kWithRivals);
      if (!timed_out) return record(treatment, kWithRivals);
      return record(alone, kAlone);
    }
    return record(alone, kWithRivals);
  }

  std::vector<Remedy> remedies;
  bool timed_out = false;

 private:
  std::pair<Variation, std::vector<Step>> apply(const Treatment& treatment) const {
    std::pair<Variation, std::vector<Step>> result(sandbox_.unchanged(), {});
    for (const auto& [adjustment, amount] : treatment)
      result.second.push_back(adjustment->apply(result.first, amount));
    return result;
  }

  bool works(const Treatment& treatment, Sandbox::Company company) {
    timed_out = timed_out || inquiry_.out_of_time();
    return !timed_out && sandbox_.attempt(apply(treatment).first, company).starts;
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

  bool record(const Treatment& treatment, Sandbox::Company company) {
    auto [variation, steps] = apply(treatment);
    if (std::ranges::contains(remedies, steps, &Remedy::steps)) return true;
    const int evictions = static_cast<int>(sandbox_.attempt(variation, company).victims.size());
    remedies.emplace_back(std::move(steps), evictions, company == kWithRivals);
    return true;
  }

  Sandbox& sandbox_;
  const Inquiry& inquiry_;
  std::vector<std::vector<const Adjustment*>> tried_;
};

}  // namespace

Variation with_all(const Sandbox& sandbox, const Bundle& bundle) {
  Variation variation = sandbox.unchanged();
  for (const Adjustment& adjustment : bundle) adjustment.apply(variation, adjustment.most);
  return variation;
}

void find_remedies(Sandbox& sandbox, const Candidates& candidates, const Inquiry& inquiry,
                   Explanation& explanation) {
  RemedySearch search(sandbox, inquiry);
  Treatment admission;
  add_in_full(admission, candidates.admission);
  search.consider(admission);
  Treatment everything = admission;
  for (const std::vector<Bundle>& group : candidates.alternatives) {
    for (const Bundle& bundle : group) {
      Treatment treatment = admission;
      add_in_full(treatment, bundle);
      if (search.consider(std::move(treatment))) break;
    }
  }
  if (search.remedies.empty()) {
    // Several things are in the way at once. The most drastic are the first to be dropped again.
    for (const std::vector<Bundle>& group : candidates.alternatives | std::views::reverse) {
      for (const Bundle& bundle : group) add_in_full(everything, bundle);
    }
    search.consider(std::move(everything));
  }
  explanation.remedies = std::move(search.remedies);
  std::ranges::stable_sort(explanation.remedies, {},
                           [](const Remedy& remedy) { return remedy.steps.size(); });
  explanation.complete = !search.timed_out;
}

}  // namespace muster::explain
