package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shunt/shunt/internal/apache"
	"github.com/shunt/shunt/internal/chaos/journal"
)

const routers = 3

// A fleet is the routers of a run. Each process leaves a log and a journal in dir.
type fleet struct {
	binary, dir string
	args        []string    // for every process
	crashed     func(error) // told of a process that ends unasked
	routers     []*router
}

// A router is a place in the fleet, which one process after another fills.
type router struct {
	fleet  *fleet
	name   string
	args   []string
	starts int
	*process
}

type process struct {
	name   string
	cmd    *exec.Cmd
	ending atomic.Bool   // its end is expected
	exited chan struct{} // closed once err is set
	err    error
}

// start starts the routers. The last one drains, so that both kinds of handover occur.
func (f *fleet) start(watched bool) error {
	for i := range routers {
		r := &router{fleet: f, name: fmt.Sprint("router", i)}
		if i == 0 && watched {
			r.args = []string{"-samples", f.samplesFile()}
		}
		if i == routers-1 {
			r.args = []string{"-drain", "2s"}
		}
		if err := r.start(); err != nil {
			return err
		}
		f.routers = append(f.routers, r)
	}
	return nil
}

func (f *fleet) samplesFile() string { return filepath.Join(f.dir, "samples") }

func (r *router) start() error {
	r.starts++
	p := &process{name: fmt.Sprintf("%s.%d", r.name, r.starts)}
	if err := r.fleet.spawn(p, r.args...); err != nil {
		return err
	}
	r.process = p
	return nil
}

func (f *fleet) spawn(p *process, args ...string) error {
	base := filepath.Join(f.dir, p.name)
	log, err := os.Create(base + ".log") //nolint:gosec // The run chooses the path.
	if err != nil {
		return err
	}
	defer log.Close()

	p.cmd = exec.Command(f.binary, slices.Concat(f.args, args, []string{"-calls", base + ".calls"})...) //nolint:gosec // The run built the binary.
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = apache.ChildAttr()
	if err := p.cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	p.exited = make(chan struct{})
	go func() {
		defer close(p.exited)
		if p.err = p.cmd.Wait(); !p.ending.Load() {
			f.crashed(fmt.Errorf("%s ended by itself (%v)", p.name, p.cmd.ProcessState))
		}
	}()
	return nil
}

// replay has a new process replay the recorded drops.
func (f *fleet) replay(ctx context.Context) error {
	p := &process{name: "replay"}
	p.ending.Store(true)
	if err := f.spawn(p, "-replay"); err != nil {
		return err
	}
	return p.wait(ctx)
}

// stop shuts the routers down, and returns an error if one does not end cleanly.
func (f *fleet) stop(ctx context.Context) error {
	var err error
	for _, r := range f.routers {
		err = errors.Join(err, r.stop(ctx))
	}
	return err
}

// abort ends the routers that still run, each with its stacks in its log.
func (f *fleet) abort() {
	for _, r := range f.routers {
		r.abort()
	}
}

// calls returns the journal of every process that the fleet has had.
func (f *fleet) calls() (map[string][]journal.Call, error) {
	files, err := fs.Glob(os.DirFS(f.dir), "*.calls")
	if err != nil {
		return nil, err
	}
	calls := map[string][]journal.Call{}
	for _, file := range files {
		if calls[strings.TrimSuffix(file, ".calls")], err = journal.Read[journal.Call](filepath.Join(f.dir, file)); err != nil {
			return nil, err
		}
	}
	return calls, nil
}

func (p *process) signal(sig syscall.Signal) error {
	if err := p.cmd.Process.Signal(sig); err != nil {
		return fmt.Errorf("signal %s: %w", p.name, err)
	}
	return nil
}

// end sends a signal that ends the process, unless it has ended already.
func (p *process) end(sig syscall.Signal) {
	p.ending.Store(true)
	_ = p.signal(sig)
}

func (p *process) kill() {
	p.end(syscall.SIGKILL)
	<-p.exited
}

func (p *process) abort() {
	p.end(syscall.SIGQUIT)
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second): // It is frozen.
		p.kill()
	}
}

func (p *process) stop(ctx context.Context) error {
	p.end(syscall.SIGTERM)
	return p.wait(ctx)
}

// wait returns nil if the process exits cleanly before patience runs out.
func (p *process) wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("%s did not end within %v", p.name, patience))
	defer cancel()
	select {
	case <-p.exited:
		if p.err != nil {
			return fmt.Errorf("%s: %w", p.name, p.err)
		}
		return nil
	case <-ctx.Done():
		p.abort()
		return context.Cause(ctx)
	}
}
