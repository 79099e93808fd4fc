package bench

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/tensor"
)

// External returns a peer that runs as another process. docs/benchmarks.md gives the protocol.
func External(name string, command []string) Peer {
	return Peer{Name: name, load: func(l workload) (engine, error) {
		dir, err := os.MkdirTemp("", "packmul-peer-")
		if err != nil {
			return nil, err
		}
		e := &external{command: command, dir: dir, workload: l}
		if err := e.write("w", l.stored(tensor.Float32)); err != nil {
			e.close()
			return nil, err
		}
		return e, nil
	}}
}

type external struct {
	command []string
	dir     string
	workload

	threads  int
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
}

func (e *external) write(name string, m tensor.Matrix) error {
	inside := view.Matrix(m)
	return os.WriteFile(filepath.Join(e.dir, name), inside.Bytes(), 0o600)
}

// start runs the peer anew for each number of threads, since some libraries read that only once.
func (e *external) start(threads int) (err error) {
	e.stop()
	process := exec.Command(e.command[0], e.command[1:]...)
	process.Env = append(os.Environ(), "PACKMUL_PEER_DIR="+e.dir, "PACKMUL_PEER_B="+e.order.String(), "OMP_NUM_THREADS="+strconv.Itoa(threads))
	process.Stderr = os.Stderr
	e.requests, err = process.StdinPipe()
	if err != nil {
		return err
	}
	replies, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	e.threads, e.process, e.replies = threads, process, bufio.NewReader(replies)
	_, err = e.ask("load %d %d %d", e.w.Rows(), e.w.Cols(), e.copies(4*e.w.Rows()*e.w.Cols()))
	return err
}

// ask sends a request, and returns the seconds in the reply.
func (e *external) ask(format string, args ...any) (float64, error) {
	if _, err := fmt.Fprintf(e.requests, format+"\n", args...); err != nil {
		return 0, err
	}
	reply, err := e.replies.ReadString('\n')
	if err != nil {
		return 0, errors.New("the process ended without a reply")
	}
	return strconv.ParseFloat(strings.TrimSpace(reply), 64)
}

func (e *external) prepare(y, x tensor.Matrix) error {
	if threads := PoolFor(e.opts, x.Rows()).Options().Threads; threads != e.threads {
		if err := e.start(threads); err != nil {
			return err
		}
	}
	if err := e.write("x", x); err != nil {
		return err
	}
	if _, err := e.ask("prepare %d", x.Rows()); err != nil {
		return err
	}
	result, err := os.ReadFile(filepath.Join(e.dir, "y"))
	inside := view.Matrix(y)
	copy(inside.Bytes(), result)
	return err
}

func (e *external) time(calls int) (time.Duration, error) {
	seconds, err := e.ask("time %d", calls)
	return time.Duration(seconds * float64(time.Second)), err
}

func (e *external) stop() {
	if e.process != nil {
		_ = errors.Join(e.requests.Close(), e.process.Wait()) // a failure has shown in a reply by now
		e.process = nil
	}
}

func (e *external) close() {
	e.stop()
	_ = os.RemoveAll(e.dir) // it is in the temporary folder
}
