//go:build acl && !noacl && linux

package cgo

// #include "bridge.h"
import "C"

import (
	"runtime"
	runtimecgo "runtime/cgo"

	"github.com/packmul/packmul/internal/backend/dnnl"
)

// Register returns a handle by which C can call body, until Unregister.
func Register(body func(task, worker int)) dnnl.Body { return dnnl.Body(runtimecgo.NewHandle(body)) }

// Unregister frees a handle.
func Unregister(body dnnl.Body) { runtimecgo.Handle(body).Delete() }

// RunTasks wraps pm_run_tasks, which calls body for each task on so many members of the team.
func RunTasks(team dnnl.Team, body dnnl.Body, tasks, workers int) {
	cTeam, pins := teamOf(team)
	C.pm_run_tasks(cTeam, pins, C.uintptr_t(body), C.int(tasks), C.int(workers))
}

// pmLockThread locks one of OpenMP's threads for its whole life. Go starts no thread
// from a locked one, so none inherits the pool's CPUs and priority.
//
//export pmLockThread
func pmLockThread() { runtime.LockOSThread() }

//export pmRunTask
func pmRunTask(body C.uintptr_t, task, worker C.int) {
	run, _ := runtimecgo.Handle(body).Value().(func(task, worker int))
	run(int(task), int(worker))
}

//export pmIsPreferred
func pmIsPreferred(implementation *C.char) C.int {
	return flag(dnnl.IsPreferred(C.GoString(implementation)))
}
