//go:build acl && !noacl && linux

#include "team.h"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <utility>

// These are in tasks.go.
extern "C" void pmLockThread();
extern "C" void pmRunTask(uintptr_t body, int task, int worker);

namespace {

struct cpu_mask {
    cpu_set_t sets[8192 / CPU_SETSIZE];
    bool read(pid_t thread = 0) { return sched_getaffinity(thread, sizeof sets, sets) == 0; }
    // If it is denied, the thread stays where it is.
    void apply() const { sched_setaffinity(0, sizeof sets, sets); }
};

// openmp_binds reports whether OMP_PROC_BIND, OMP_PLACES or GOMP_CPU_AFFINITY has OpenMP placing threads.
bool openmp_binds() { return omp_get_num_places() > 0; }

// lock_once comes before a member of the team runs any other Go. Go may still start a thread
// from it on the way to the lock, so for that moment it has the main thread's CPUs.
void lock_once() {
    static thread_local bool locked;
    if (std::exchange(locked, true)) return;
    cpu_mask own, usual;
    bool moves = own.read() && usual.read(getpid());
    if (moves) usual.apply();
    pmLockThread();
    if (moves) own.apply();
}

} // namespace

#ifdef __GLIBC__

// When it binds, libgomp's constructor pins the first thread, and Go would then see one CPU. The
// resolver of an indirect function runs before any constructor, in a program and in a shared library
// alike, so one saves the CPUs. This file's constructor runs after libgomp's, and gives them back.
static cpu_mask first_cpus;
static bool have_first_cpus;

static void restore_cpus() {
    if (have_first_cpus && openmp_binds()) first_cpus.apply();
}

extern "C" {
static void (*pm_save_cpus())() {
    have_first_cpus = first_cpus.read();
    return restore_cpus;
}
__attribute__((ifunc("pm_save_cpus"), visibility("hidden"))) void pm_restore_cpus();
}

__attribute__((constructor)) static void undo_openmp_pinning() { pm_restore_cpus(); }

#endif

// libgomp ends members that a smaller team does not need, so each call checks them anew.
void form_team(pm_team team, const int64_t *pins) {
    omp_set_num_threads(team.threads);
    if (team.pin_count == 0 && !openmp_binds()) return;
    // The pool has placed this thread, and OpenMP has not moved it before its first team.
    static thread_local cpu_mask own_cpus;
    static thread_local bool have_own_cpus = own_cpus.read();
    const cpu_mask *pool_cpus = have_own_cpus ? &own_cpus : nullptr;
#pragma omp parallel
    {
        constexpr int64_t unplaced = -2, floating = -1;
        static thread_local int64_t place = unplaced;
        int64_t wanted = team.pin_count == 0 ? floating : pins[omp_get_thread_num() % team.pin_count];
        if (place != wanted && wanted != floating) {
            cpu_mask one = {};
            CPU_SET_S(wanted, sizeof one.sets, one.sets);
            one.apply();
        } else if (place != wanted && pool_cpus) {
            pool_cpus->apply();
        }
        place = wanted;
    }
}

void pm_run_tasks(pm_team team, const int64_t *pins, uintptr_t body, int tasks, int workers) {
    form_team(team, pins);
    std::atomic<int> next{0};
#pragma omp parallel
    for (int task, worker = omp_get_thread_num(); worker < workers && (task = next++) < tasks;) {
        if (worker > 0) lock_once(); // the first is Go's own thread
        pmRunTask(body, task, worker);
    }
}
