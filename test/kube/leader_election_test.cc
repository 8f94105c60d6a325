#include "scheduler/kube/leader_election.h"

#include <random>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "test/kube/fixtures.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster::kube {
namespace {

using absl::Milliseconds;
using absl::Seconds;
using Call = test::FakeTransport::Call;

// One Lease, with the API server's version check.
struct LeaseStore {
  Response answer(const Request& request) {
    if (request.method == "GET") return {.status = lease.is_null() ? 404 : 200, .body = lease.dump()};
    Json sent = Json::parse(request.body).value();
    if (sent["metadata"]["resourceVersion"] != std::as_const(lease)["metadata"]["resourceVersion"])
      return {.status = 409};
    store(sent);
    return {.status = 200, .body = lease.dump()};
  }

  void store(Json changed) {
    lease = std::move(changed);
    lease["metadata"]["resourceVersion"] = std::to_string(++version);
  }

  const Json& spec(std::string_view field) const { return lease["spec"][field]; }

  test::ManualClock clock;
  Json lease;
  int version = 0;
};

struct Candidate {
  Candidate(LeaseStore& store, const std::string& identity)
      : transport(store.clock),
        election(
            transport, store.clock, {.lease_name = "muster", .identity = identity}, [this] { ++elected; },
            [this] { ++lost; }) {
    transport.server = [&store](Call& call) { call.finish(store.answer(call.request)); };
  }

  int elected = 0;
  int lost = 0;
  test::FakeTransport transport;
  LeaderElection election;
};

TEST_CASE_METHOD(LeaseStore, "of two candidates one leads, and renews with one request each period") {
  Candidate a(*this, "a");
  Candidate b(*this, "b");
  clock.advance(Seconds(60));
  CHECK(a.election.is_leader());
  CHECK((a.elected == 1 && a.lost == 0 && b.elected == 0));
  CHECK(a.transport.count("GET", "/namespaces/kube-system/leases/muster") == 1);
  CHECK(a.transport.count("PUT") == 30);
  CHECK(lease["spec"].dump() ==
        R"({"acquireTime":"2026-01-01T00:00:00.000000Z","holderIdentity":"a","leaseDurationSeconds":15,)"
        R"("leaseTransitions":0,"renewTime":"2026-01-01T00:01:00.000000Z"})");
}

TEST_CASE_METHOD(LeaseStore, "a Lease expires by its own duration on the candidate's clock") {
  const char* renewed = GENERATE("1999-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z");
  store(Json::Object{{"metadata", Json::Object{{"labels", Json::Object{{"k", "v"}}}}},
                     {"spec", Json::Object{{"holderIdentity", "other"},
                                           {"renewTime", renewed},
                                           {"leaseDurationSeconds", 31},
                                           {"leaseTransitions", 4}}}});
  Candidate a(*this, "a");
  clock.advance(Milliseconds(30'999));
  CHECK(a.elected == 0);
  clock.advance(Milliseconds(1));
  CHECK(a.elected == 1);
  CHECK(spec("leaseTransitions").as_int() == 5);
  CHECK(lease["metadata"]["labels"]["k"].as_string() == "v");
}

TEST_CASE_METHOD(LeaseStore, "a leader whose requests hang stops at the deadline, and for good") {
  Candidate a(*this, "a");
  clock.advance(Seconds(4));
  a.transport.server = nullptr;
  clock.advance(Milliseconds(9'999));
  CHECK(a.election.is_leader());
  clock.advance(Milliseconds(1));
  CHECK(a.lost == 1);
  CHECK(a.transport.open_calls().empty());
  const int requests = a.transport.count();
  clock.advance(Seconds(60));
  CHECK(a.transport.count() == requests);
}

TEST_CASE_METHOD(LeaseStore, "a leader survives one renewal that hangs after it landed") {
  Candidate a(*this, "a");
  clock.settle();
  const auto healthy = std::exchange(a.transport.server, [this](Call& call) { answer(call.request); });
  clock.advance(Seconds(2));
  a.transport.server = healthy;
  clock.advance(Seconds(60));
  CHECK(a.election.is_leader());
  CHECK(spec("leaseTransitions").as_int() == 0);
}

TEST_CASE_METHOD(LeaseStore, "a leader that was frozen past its deadline writes no more") {
  Candidate a(*this, "a");
  clock.settle();
  clock.skip(Seconds(11));
  CHECK_FALSE(a.election.is_leader());
  clock.settle();
  CHECK(a.lost == 1);
  CHECK(a.transport.count("PUT") == 0);
}

TEST_CASE_METHOD(LeaseStore,
                 "a leader rides out an edit or a deletion of its Lease, but not another holder") {
  Candidate a(*this, "a");
  clock.settle();
  store(lease);
  clock.advance(Seconds(20));
  lease = nullptr;
  clock.advance(Seconds(20));
  CHECK(a.lost == 0);
  CHECK(spec("holderIdentity").as_string() == "a");

  lease["spec"]["holderIdentity"] = "other";
  store(lease);
  clock.advance(Seconds(2));
  CHECK(a.lost == 1);
}

TEST_CASE_METHOD(LeaseStore, "a released Lease passes to the standby at its next look") {
  Candidate a(*this, "a");
  Candidate b(*this, "b");
  Candidate c(*this, "c");
  clock.advance(Seconds(5));
  int released = 0;
  c.election.release([&] { ++released; });
  clock.settle();
  CHECK(spec("holderIdentity").as_string() == "a");

  a.election.release([&] { ++released; });
  CHECK_FALSE(a.election.is_leader());
  clock.settle();
  CHECK(released == 2);
  CHECK(spec("leaseDurationSeconds").as_int() == 1);
  clock.advance(Milliseconds(500));
  CHECK((b.elected == 1 && c.elected == 0 && a.lost == 0));

  b.transport.server = nullptr;
  b.election.release([&] { ++released; });
  clock.advance(Seconds(2));
  CHECK(released == 3);
}

TEST_CASE_METHOD(LeaseStore, "a forbidden Lease is logged once") {
  const test::CapturedLog log;
  Candidate a(*this, "a");
  a.transport.server = [](Call& call) { call.reply(403); };
  clock.advance(Seconds(60));
  CHECK(log.lines_with(
            "Lease kube-system/muster: muster needs permission to get, create and update leases") == 1);
  CHECK(a.elected == 0);
}

TEST_CASE_METHOD(LeaseStore, "no two lead at once, however requests and replies are delayed or lost") {
  const int seed = GENERATE(range(0, 5));
  CAPTURE(seed);
  std::mt19937 random(seed);
  std::deque<Candidate> candidates;
  std::deque<Handle> in_transit;
  const auto later = [&](Callback step) {
    if (random() % 8 == 0) return;
    in_transit.push_back(
        clock.after(Milliseconds(random() % (random() % 6 == 0 ? 20'000 : 500)), std::move(step)));
  };
  int most_leaders = 0;
  for (int tick = 0; tick < 3000; ++tick) {
    if (std::ranges::count(candidates, 0, &Candidate::lost) < 3) {
      candidates.emplace_back(*this, std::to_string(tick)).transport.server = [&](Call& call) {
        later([&] { later([&call, response = answer(call.request)] { call.finish(response); }); });
      };
    }
    clock.advance(Milliseconds(200));
    const auto leads = [](const Candidate& candidate) { return candidate.election.is_leader(); };
    most_leaders = std::max<int>(most_leaders, std::ranges::count_if(candidates, leads));
  }
  CHECK(most_leaders == 1);
  CHECK(spec("leaseTransitions").as_int() > 2);
}

TEST_CASE("the election's durations must be in order") {
  const auto valid = [](double duration, double deadline, double retry) {
    return ElectionSettings{"muster",          "kube-system",     unique_identity(),
                            Seconds(duration), Seconds(deadline), Seconds(retry)}
        .validate()
        .ok();
  };
  CHECK(valid(15, 10, 2));
  CHECK_FALSE(valid(10, 10, 2));
  CHECK_FALSE(valid(15, 10, 9));
  CHECK_FALSE(valid(15, 10, 0));
  CHECK(unique_identity() != unique_identity());
}

}  // namespace
}  // namespace muster::kube
