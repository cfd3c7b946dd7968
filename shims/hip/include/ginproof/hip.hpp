// Scoped guards over ginproof/hip.h, for C++17 and later.
//
// Include it after <gtest/gtest.h>, and a finding fails the running test. Otherwise it is
// printed and the program aborts, unless GINPROOF_FAIL(text) is defined to do something else.
#ifndef GINPROOF_HIP_HPP
#define GINPROOF_HIP_HPP

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <hip/hip_runtime_api.h>

#include "hip.h"

#ifndef GINPROOF_FAIL
#ifdef ADD_FAILURE
#define GINPROOF_FAIL(text) ADD_FAILURE() << text
#else
#define GINPROOF_FAIL(text) (std::fputs((text).c_str(), stderr), std::abort())
#endif
#endif

// Starts a hook on a HIP function: `auto full = GINPROOF_ON(hipMalloc).nth(2).returns(..);`
#define GINPROOF_ON(function)                                      \
    ::ginproof::HookBuilder(GINPROOF_TEXT(function), GINPROOF_HERE, \
                            [](auto type) { return static_cast<decltype(type)>(&function); })

// Starts a hook on every HIP call that can fail. It takes `nth`, `returns` and `never`.
#define GINPROOF_ON_ANY() ::ginproof::HookBuilder(nullptr, GINPROOF_HERE, nullptr)

// Gives host code for a kernel. It takes the launch and then the kernel's own parameters:
// `auto fill = GINPROOF_STAND_IN(fill_kernel).with([](const ginproof_launch&, int* to) {..});`
#define GINPROOF_STAND_IN(...) ::ginproof::StandInBuilder(&__VA_ARGS__, GINPROOF_HERE)

namespace ginproof {
namespace detail {

inline std::string take(char* text) {
    return std::unique_ptr<char, void (*)(void*)>(text, std::free).get();
}

// Calls a lambda from C. An exception can't cross the library, so it ends the program.
template <class Lambda, class = decltype(&Lambda::operator())>
struct Bridge;

template <class Lambda, class Result, class... Arguments>
struct Bridge<Lambda, Result (Lambda::*)(Arguments...) const> {
    using Signature = hipError_t (*)(Arguments...);

    static int call(void* lambda, Arguments... arguments) noexcept {
        return static_cast<int>((*static_cast<Lambda*>(lambda))(arguments...));
    }
};

template <class Lambda, class Result, class... Arguments>
struct Bridge<Lambda, Result (Lambda::*)(Arguments...)>
    : Bridge<Lambda, Result (Lambda::*)(Arguments...) const> {};

}  // namespace detail

// Keeps a hook in place. When it goes, a hook that never fired is a finding.
class [[nodiscard]] Hook {
public:
    std::size_t fired() const { return ginproof_hook_fired(hook_.get()); }

private:
    template <class>
    friend class HookBuilder;
    explicit Hook(ginproof_hook* hook) : hook_(hook, ginproof_hook_remove) {}

    // Before the hook, so that they outlive it.
    std::shared_ptr<void> predicate_, action_;
    std::unique_ptr<ginproof_hook, void (*)(ginproof_hook*)> hook_;
};

// Chooses the calls that a hook fires on: by default, all of them. Lambdas take the function's
// own arguments, and any others don't compile.
template <class Check>
class [[nodiscard]] HookBuilder {
public:
    HookBuilder(const char* function, const char* at, Check check)
        : hook_(ginproof_hook_add(function, at)), check_(check) {}

    template <class Predicate>
    HookBuilder when(Predicate predicate) && {
        hook_.predicate_ = attach(ginproof_hook_when, std::move(predicate));
        return std::move(*this);
    }

    HookBuilder nth(std::size_t n) && {
        ginproof_hook_nth(hook_.hook_.get(), n);
        return std::move(*this);
    }

    HookBuilder once() && { return std::move(*this).nth(1); }

    // Answers `error`, and leaves the fake out.
    Hook returns(hipError_t error) && {
        ginproof_hook_return(hook_.hook_.get(), error);
        return std::move(hook_);
    }

    // Runs `action` in place of the call. It may call the function, to go on to the fake.
    template <class Action>
    Hook with(Action action) && {
        hook_.action_ = attach(ginproof_hook_with, std::move(action));
        return std::move(hook_);
    }

    // Makes such a call a finding.
    Hook never() && {
        ginproof_hook_never(hook_.hook_.get());
        return std::move(hook_);
    }

private:
    template <class Set, class Lambda>
    std::shared_ptr<void> attach(Set set, Lambda lambda) {
        using Bridge = detail::Bridge<Lambda>;
        check_(typename Bridge::Signature{});
        auto kept = std::make_shared<Lambda>(std::move(lambda));
        set(hook_.hook_.get(), reinterpret_cast<ginproof_function>(&Bridge::call), kept.get());
        return kept;
    }

    Hook hook_;
    Check check_;
};

// Keeps a stand-in in place. When it goes, one that was never launched is a finding.
class [[nodiscard]] StandIn {
    template <class...>
    friend class StandInBuilder;
    StandIn(std::shared_ptr<void> code, ginproof_stand_in* added)
        : code_(std::move(code)), added_(added, ginproof_stand_in_remove) {}

    // Before the stand-in, so that it outlives it.
    std::shared_ptr<void> code_;
    std::unique_ptr<ginproof_stand_in, void (*)(ginproof_stand_in*)> added_;
};

template <class... Parameters>
class [[nodiscard]] StandInBuilder {
public:
    StandInBuilder(void (*kernel)(Parameters...), const char* at)
        : kernel_(reinterpret_cast<const void*>(kernel)), at_(at) {}

    // Runs `code` once for each launch, when its stream gets to it.
    template <class Code>
    StandIn with(Code code) && {
        const std::vector<ginproof_parameter> all{{sizeof(Parameters), alignof(Parameters)}...};
        auto kept = std::make_shared<Code>(std::move(code));
        auto run = [](void* it, const ginproof_launch* launch, void** arguments) noexcept {
            call(*static_cast<Code*>(it), *launch, arguments,
                 std::index_sequence_for<Parameters...>{});
        };
        return {kept, ginproof_stand_in_add(kernel_, all.size(), all.data(), run, kept.get(), at_)};
    }

private:
    template <class Code, std::size_t... index>
    static void call(Code& code, const ginproof_launch& launch, [[maybe_unused]] void** arguments,
                     std::index_sequence<index...>) {
        code(launch, *static_cast<Parameters*>(arguments[index])...);
    }

    const void* kernel_;
    const char* at_;
};

// A fresh fake machine for one test. When it goes, any finding fails the test.
// Declare it before the hooks and the objects that use HIP, so that they go first.
class Rig {
public:
    explicit Rig(const char* settings = "") {
        ginproof_rig_begin();
        ginproof_configure(settings);
    }

    Rig(const Rig&) = delete;
    Rig& operator=(const Rig&) = delete;

    ~Rig() {
        const std::string found = finish();
        if (!found.empty()) GINPROOF_FAIL(found);
    }

    // Ends the rig, and returns its findings in place of failing the test.
    [[nodiscard]] std::string finish() {
        return std::exchange(open_, false) ? detail::take(ginproof_rig_end()) : "";
    }

    // The findings so far, with whatever is live as a leak.
    std::string findings() const { return detail::take(ginproof_findings()); }

    // How many launches had no stand-in.
    std::size_t empty_launches() const { return ginproof_empty_launches(); }

    // Every call so far.
    std::string journal() const { return detail::take(ginproof_journal(0)); }

    // The calls that `action` makes.
    template <class Action>
    std::string record(Action action) const {
        const std::size_t before = ginproof_call_count();
        action();
        return detail::take(ginproof_journal(before));
    }

private:
    bool open_ = true;
};

// Fails each HIP call of `scenario` in turn, and returns the findings: "" if there are none.
// The scenario returns a hipError_t. An exception counts as a failure that it reports.
template <class Scenario>
[[nodiscard]] std::string sweep(Scenario scenario) {
    auto run = [](void* it) noexcept -> int {
        try {
            const hipError_t error = (*static_cast<Scenario*>(it))();
            return error;
        } catch (...) {
            return hipErrorUnknown;
        }
    };
    return detail::take(ginproof_sweep(run, &scenario, nullptr));
}

// Runs `action`, which returns a hipError_t, as the part of a scenario that is swept.
template <class Action>
hipError_t armed(Action action) {
    hipError_t error = hipSuccess;
    std::exception_ptr thrown;
    auto guarded = [&]() noexcept {
        try {
            error = action();
        } catch (...) {
            thrown = std::current_exception();
        }
    };
    ginproof_armed([](void* it) { (*static_cast<decltype(guarded)*>(it))(); }, &guarded);
    if (thrown) std::rethrow_exception(thrown);
    return error;
}

}  // namespace ginproof

#endif
