// The C++ guards' own tests, which need GoogleTest and HIP's headers: scripts/real/hip-library.sh.
#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <ginproof/hip.hpp>
#include <stdexcept>
#include <thread>

static hipError_t allocate(size_t bytes) {
    void* block;
    const hipError_t error = hipMalloc(&block, bytes);
    return error != hipSuccess ? error : hipFree(block);
}

static void leak() {
    void* block;
    ASSERT_EQ(hipMalloc(&block, 8), hipSuccess);
}

TEST(Rig, FailsTheTestOnALeak) {
    EXPECT_NONFATAL_FAILURE({ ginproof::Rig rig; leak(); }, "leak: dev#0 (8 B) from call 1");
}

TEST(Rig, FailsTheTestOnAnIdleHook) {
    auto test = [] {
        ginproof::Rig rig;
        auto idle = GINPROOF_ON(hipFree).returns(hipErrorUnknown);
    };
    EXPECT_NONFATAL_FAILURE(test(), "hipFree was hooked at " __FILE__);
}

TEST(Rig, FindsARaceAndNamesItsLine) {
    int line = 0;
    ginproof::Rig rig;
    void* block;
    hipStream_t streams[2];
    ASSERT_EQ(hipMalloc(&block, 8), hipSuccess);
    for (hipStream_t& stream : streams) {
        ASSERT_EQ(hipStreamCreate(&stream), hipSuccess);
        ASSERT_EQ((line = __LINE__, hipMemsetAsync(block, 0, 8, stream)), hipSuccess);
    }
    const std::string found = rig.finish();
    EXPECT_NE(found.find("race: dev#0 is written by call 3"), std::string::npos) << found;
    EXPECT_NE(found.find("guards.cpp:" + std::to_string(line)), std::string::npos) << found;
}

TEST(Rig, HandsOverItsFindingsOnce) {
    ginproof::Rig rig;
    leak();
    const std::string found = rig.findings();
    EXPECT_NE(found, "");
    EXPECT_EQ(rig.finish(), found);
    EXPECT_EQ(rig.finish(), "");
}

TEST(Hook, CountsOnlyTheCallsThatItsPredicateAcceptsAndEndsWithItsScope) {
    ginproof::Rig rig;
    {
        auto second = GINPROOF_ON(hipMalloc)
                          .when([](void**, size_t bytes) { return bytes > 8; })
                          .nth(2)
                          .with([n = 0](void**, size_t) mutable { return hipError_t(n += 2); });
        for (size_t bytes : {9, 1, 1}) EXPECT_EQ(allocate(bytes), hipSuccess);
        EXPECT_EQ(allocate(9), hipErrorOutOfMemory);
        EXPECT_EQ(second.fired(), 1u);
    }
    EXPECT_EQ(allocate(9), hipSuccess);
}

TEST(Hook, ReachesAnyCallOfAnyThread) {
    ginproof::Rig rig;
    auto second = GINPROOF_ON_ANY().nth(2).returns(hipErrorUnknown);
    std::thread([] { EXPECT_EQ(allocate(1), hipErrorUnknown); }).join();
    EXPECT_EQ(rig.journal(), "hipMalloc(1) -> dev#0\nhipFree(dev#0) -> hipErrorUnknown (injected)\n");
}

TEST(Sweep, TakesAnExceptionAsAFailure) {
    auto throwing = []() -> hipError_t { throw std::runtime_error("no"); };
    const std::string findings = ginproof::sweep([&] { return ginproof::armed(throwing); });
    EXPECT_NE(findings.find("the scenario fails with no fault"), std::string::npos) << findings;
}

#ifdef WRONG_ARGUMENTS
auto wrong = GINPROOF_ON(hipFree).with([](int) { return hipSuccess; });
#endif
