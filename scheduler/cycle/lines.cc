#include "scheduler/cycle/lines.h"

#include <algorithm>
#include <functional>
#include <ranges>

namespace muster {

bool Lines::Before::operator()(const Standing& a, const Turn& a_turn, const Standing& b,
                               const Turn& b_turn) const {
  if (a_turn.half_bound != b_turn.half_bound) return a_turn.half_bound;
  for (const Order* plugin : profile->orders) {
    if (const std::weak_ordering order = plugin->compare(a, b); std::is_neq(order)) return std::is_lt(order);
  }
  auto age = [](const Turn& turn) {
    return std::tie(turn.elastic, turn.created, turn.ns, turn.pod, turn.gang);
  };
  return age(a_turn) < age(b_turn);
}

Lines::Place Lines::join(Turn turn) {
  Line& line = lines_.try_emplace(key_of(turn), before_).first->second;
  return line.insert(std::move(turn)).first;
}

Turn Lines::leave(Place place) {
  const auto line = lines_.find(key_of(*place));
  Turn turn = std::move(line->second.extract(place).value());
  if (line->second.empty()) lines_.erase(line);
  return turn;
}

Lines::Branch& Lines::sprout(Branch& parent, Branch::Kind kind, PoolId pool, const Queue* queue) {
  Branch& branch = branches_.emplace_back(kind, pool, queue, &parent);
  ++parent.children;
  return branch;
}

// With no queue, the top of the pool.
Lines::Branch& Lines::branch_of(PoolId pool, const Queue* queue, Branch::Kind kind) {
  using enum Branch::Kind;
  if (queue == nullptr) kind = kTop;
  if (const auto known = found_.find({pool, queue, kind}); known != found_.end()) return *known->second;
  Branch& parent =
      kind == kTop ? branches_.front() : branch_of(pool, kind == kOwnPods ? queue : queue->above, kQueue);
  return *(found_[{pool, queue, kind}] = &sprout(parent, kind, pool, queue));
}

void Lines::begin_round() {
  using enum Branch::Kind;
  branches_.clear();
  found_.clear();
  capacities_.clear();
  last_ = nullptr;
  stale_ = false;
  branches_.emplace_back();
  for (const auto& [key, line] : lines_) {
    const auto& [name, pool, user] = key;
    if (name.empty()) continue;
    const Queue* queue = cluster_.find_queue(name);
    Branch& own = branch_of(pool, queue, queue->below.empty() ? kQueue : kOwnPods);
    (queue->user_label.empty() ? own : sprout(own, kUser, pool, queue)).line = key;
  }
  for (Branch& branch : branches_ | std::views::drop(1) | std::views::reverse) offer(branch);
}

// Puts the branch on its parent's heap, unless no gang waits in it.
void Lines::offer(Branch& branch) {
  if (branch.line) {
    const auto line = lines_.find(*branch.line);
    if (line == lines_.end()) return;
    branch.first = &*line->second.begin();
    branch.standing = branch.first->standing;
  } else {
    const std::vector<Branch*>* heap = best_heap(branch);
    if (heap == nullptr) return;
    branch.first = heap->front()->first;
    branch.standing = heap->front()->standing;
  }
  if (lines_.size() > 1 && branch.kind != Branch::Kind::kTop) weigh(branch);
  std::vector<Branch*>& heap = branch.parent->heaps[branch.standing.queue_declared ? 1 : 0];
  heap.push_back(&branch);
  std::ranges::push_heap(heap, std::bind_front(&Lines::after, this));
}

void Lines::weigh(Branch& branch) {
  const auto [known, added] = capacities_.try_emplace(branch.pool);
  if (added) known->second = cluster_.capacity(branch.pool);
  const Usage& capacity = known->second;
  const Queue& queue = *branch.queue;
  Standing& standing = branch.standing;
  if (branch.kind == Branch::Kind::kUser) {
    const auto kept = queue.kept_by.find(branch.first->user);
    standing.weighted_share =
        kept != queue.kept_by.end() ? dominant_share(kept->second, cluster_.capacity()) : 0;
  } else if (branch.kind == Branch::Kind::kOwnPods) {
    Load kept = queue.books(branch.pool).kept();
    for (const Queue* child : queue.below) kept.add(child->books(branch.pool).kept(), -1);
    standing.weighted_share = dominant_share(kept, capacity);
  } else {
    standing.queue = queue.name;
    standing.within_quota =
        standing.within_quota || could_be_within_quota(cluster_, queue, branch.first->ask);
    standing.queue_priority = queue.priority_in(branch.pool);
    standing.weighted_share = queue.weighted_share(capacity, branch.pool);
  }
}

std::vector<Lines::Branch*>* Lines::best_heap(Branch& branch) const {
  auto& [undeclared, declared] = branch.heaps;
  if (undeclared.empty()) return declared.empty() ? nullptr : &declared;
  return !declared.empty() && after(undeclared.front(), declared.front()) ? &declared : &undeclared;
}

const Turn* Lines::next() {
  if (!lines_.empty() && std::get<0>(lines_.begin()->first).empty()) {
    stale_ = true;  // Such a gang may be of any queue.
    return &*lines_.begin()->second.begin();
  }
  // A turn in one pool changes how its queue stands in the others.
  if (stale_ || (last_ != nullptr && branches_.front().children > 1)) begin_round();
  for (; last_ != nullptr && last_->parent != nullptr; last_ = last_->parent) offer(*last_);

  last_ = &branches_.front();
  while (!last_->line) {
    std::vector<Branch*>* heap = best_heap(*last_);
    if (heap == nullptr) return nullptr;
    std::ranges::pop_heap(*heap, std::bind_front(&Lines::after, this));
    last_ = heap->back();
    heap->pop_back();
  }
  return last_->first;
}

}  // namespace muster
