//go:build acl && !noacl && linux

#include "scheduler.h"

#ifdef PACKMUL_ACL

#include <arm_compute/core/Version.h>
#include <arm_compute/runtime/OMP/OMPScheduler.h>
#include <arm_compute/runtime/Scheduler.h>

using namespace arm_compute;

namespace {

// oneDNN sets ACL's thread count once for the process. This scheduler ignores
// that, and gives each calling thread an OpenMP scheduler of its own.
class caller_scheduler final : public IScheduler {
    static IScheduler &callers() {
        static thread_local OMPScheduler scheduler;
        scheduler.set_num_threads(0); // the caller's omp_get_max_threads
        return scheduler;
    }

    void set_num_threads(unsigned int) override {}
    unsigned int num_threads() const override { return callers().num_threads(); }
    void schedule(ICPPKernel *kernel, const Hints &hints) override { callers().schedule(kernel, hints); }
    void schedule_op(ICPPKernel *kernel, const Hints &hints, const Window &window, ITensorPack &tensors) override {
        callers().schedule_op(kernel, hints, window, tensors);
    }
    void run_workloads(std::vector<Workload> &workloads) override { callers().run_tagged_workloads(workloads, nullptr); }
};

} // namespace

std::string start_acl() {
    // When it profiles, oneDNN puts a wrapper in this one's place, which holds only a reference. So it is never freed.
    static auto *owner = new std::shared_ptr<IScheduler>(std::make_shared<caller_scheduler>());
    Scheduler::set(*owner);
    return build_information();
}

#else

std::string start_acl() { return ""; }

#endif
