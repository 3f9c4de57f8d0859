//go:build unix

package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/rpc"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

// patience bounds every wait. It is far above what a loaded machine needs,
// because it is only there to turn a hang into a message.
const patience = 2 * time.Minute

// await polls until done returns nil. Real processes leave no other way to wait.
func await(ctx context.Context, what string, done func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := done()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("waiting for %s: %w", what, errors.Join(err, context.Cause(ctx)))
		}
	}
}

// A process is a running replica.
type process struct {
	cmd    *exec.Cmd
	client *rpc.Client
	frozen atomic.Bool
}

// call returns the answer of one of [Replica]'s methods. One that times out may
// still take effect later, as a request to a frozen server does.
func call[T any](p *process, method string, arg any, timeout time.Duration) (zero T, _ error) {
	var answer T
	done := make(chan error, 1)
	go func() { done <- p.client.Call("Replica."+method, arg, &answer) }()
	select {
	case err := <-done:
		return answer, err
	case <-time.After(timeout):
		return zero, os.ErrDeadlineExceeded
	}
}

func (p *process) tell(method string) error {
	_, err := call[struct{}](p, method, struct{}{}, patience)
	return err
}

func (p *process) freeze(frozen bool) error {
	if p.frozen.Store(frozen); frozen {
		return p.cmd.Process.Signal(syscall.SIGSTOP)
	}
	return p.cmd.Process.Signal(syscall.SIGCONT)
}

// kill fails if the process had already ended by itself.
func (p *process) kill() error {
	if p.cmd.ProcessState != nil {
		return nil
	}
	_ = p.cmd.Process.Kill() // the status tells
	err := p.cmd.Wait()
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGKILL {
		return nil
	}
	return errors.Join(errors.New("a replica ended by itself"), err)
}

// stop lets the process drain and exit.
func (p *process) stop() error {
	defer time.AfterFunc(patience, func() { _ = p.cmd.Process.Signal(syscall.SIGQUIT) }).Stop()
	return errors.Join(p.client.Close(), p.cmd.Wait())
}

// skews are those of each replica's clock.
var skews = [...]time.Duration{-3 * time.Hour, 0, 3 * time.Hour}

// A fleet is the replicas behind a load balancer.
type fleet struct {
	setup    setup
	events   *os.File
	log      io.Writer
	replicas [len(skews)]atomic.Pointer[process]
}

// start starts the ith replica, or its successor, and waits until it is up.
func (f *fleet) start(i int) error {
	s := f.setup
	s.Skew = skews[i]
	encoded, err := json.Marshal(s)
	if err != nil {
		return err
	}
	cmd := exec.Command(os.Args[0])
	// A replica that is killed could not report a race through its exit status.
	cmd.Env = append(os.Environ(), replicaEnv+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr, cmd.ExtraFiles = f.log, []*os.File{f.events}
	in, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		return err
	}
	p := &process{cmd: cmd, client: rpc.NewClient(duplex{out, in})}
	f.replicas[i].Store(p)
	return p.tell("Ping")
}

// each calls do on every replica that has been started.
func (f *fleet) each(do func(*process) error) (err error) {
	for i := range f.replicas {
		if p := f.replicas[i].Load(); p != nil {
			err = errors.Join(err, do(p))
		}
	}
	return err
}

// deliver repeats a call on random replicas until one answers it, as a provider
// does with a webhook.
func deliver[T any](ctx context.Context, f *fleet, method string, arg any) (answer T, err error) {
	timeout := lease
	err = await(ctx, "a replica to take "+method, func() (err error) {
		p := f.replicas[rand.N(len(f.replicas))].Load()
		if p.frozen.Load() {
			return errors.New("the replica is frozen")
		}
		if answer, err = call[T](p, method, arg, timeout); errors.Is(err, os.ErrDeadlineExceeded) {
			timeout *= 2 // the machine may just be slow
		}
		return err
	})
	return answer, err
}
