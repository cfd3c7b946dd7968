// Microtests of staging.cpp on the fake HIP library. The sweep finds the planted leak.
#include <gtest/gtest.h>

#include <ginproof/hip.hpp>

#include "staging.hpp"

TEST(Staging, UploadWaitsForItsCopy) {
    ginproof::Rig rig;
    Staging staging;
    ASSERT_EQ(stagingCreate(&staging, 64), hipSuccess);
    EXPECT_EQ(rig.record([&] { EXPECT_EQ(stagingUpload(staging, "hello"), hipSuccess); }),
              "hipMemcpyAsync(dev#0, pin#0, 5, HostToDevice, stream#0)\n"
              "hipStreamSynchronize(stream#0)\n");
    char arrived[7];
    EXPECT_EQ(hipMemcpy(arrived, staging.device, 7, hipMemcpyDeviceToHost), hipSuccess);
    EXPECT_EQ(std::string(arrived, 7), std::string("hello\0\0", 7));
    EXPECT_EQ(stagingDestroy(&staging), hipSuccess);
}

TEST(Staging, AFullDeviceIsReportedAndLeavesNothingBehind) {
    ginproof::Rig rig;
    auto full = GINPROOF_ON(hipMalloc).once().returns(hipErrorOutOfMemory);
    auto untouched = GINPROOF_ON(hipMemsetAsync).never();
    Staging staging;
    EXPECT_EQ(stagingCreate(&staging, 64), hipErrorOutOfMemory);
}

TEST(Staging, OnlyWhatIsAskedForIsPinned) {
    ginproof::Rig rig("memory=1M");
    size_t pinned = 0;
    auto spy = GINPROOF_ON(hipHostMalloc).with([&](void** block, size_t bytes, unsigned flags) {
        pinned += bytes;
        return hipHostMalloc(block, bytes, flags);
    });
    Staging staging;
    EXPECT_EQ(stagingCreate(&staging, 2 << 20), hipErrorOutOfMemory);
    EXPECT_EQ(pinned, 2u << 20);
}

TEST(Staging, AFailedCreateLeavesNothingBehind) {
    const std::string findings = ginproof::sweep([] {
        Staging staging;
        const hipError_t error = ginproof::armed([&] { return stagingCreate(&staging, 4096); });
        return error != hipSuccess ? error : stagingDestroy(&staging);
    });
    EXPECT_TRUE(findings.empty()) << findings;
}
