// Each rig is a fresh fake GPU, and fails its test if anything leaks.
#include <gtest/gtest.h>

#include <ginproof/hip.hpp>

#include UNIT

TEST(Mailbox, AMessageThatJustFitsArrives) {
    ginproof::Rig rig;
    Mailbox box{};
    ASSERT_EQ(mailboxOpen(&box, 6), success);
    EXPECT_EQ(mailboxSend(&box, "hello"), success);
    char arrived[6];
    EXPECT_EQ(hipMemcpy(arrived, box.device, 6, hipMemcpyDeviceToHost), hipSuccess);
    EXPECT_STREQ(arrived, "hello");
    mailboxClose(&box);
}

TEST(Mailbox, ALongerMessageIsRefused) {
    ginproof::Rig rig;
    Mailbox box{};
    ASSERT_EQ(mailboxOpen(&box, 5), success);
    EXPECT_EQ(mailboxSend(&box, "hello"), tooLong);
    mailboxClose(&box);
}

TEST(Mailbox, AFailedCopyIsReported) {
    ginproof::Rig rig;
    Mailbox box{};
    ASSERT_EQ(mailboxOpen(&box, 8), success);
    auto broken = GINPROOF_ON(hipMemcpy).once().returns(hipErrorUnknown);
    EXPECT_EQ(mailboxSend(&box, "hello"), deviceError);
    mailboxClose(&box);
}

TEST(Mailbox, AFullDeviceIsReported) {
    ginproof::Rig rig;
    auto full = GINPROOF_ON(hipMalloc).once().returns(hipErrorOutOfMemory);
    Mailbox box{};
    EXPECT_EQ(mailboxOpen(&box, 8), deviceError);
}

TEST(Mailbox, AFullHostLeavesNothingOnTheDevice) {
    ginproof::Rig rig;
    auto full = GINPROOF_ON(hipHostMalloc).once().returns(hipErrorOutOfMemory);
    Mailbox box{};
    EXPECT_EQ(mailboxOpen(&box, 8), deviceError);
}
