// Chaos runs shunt routers against three Apache Kafka brokers while it breaks
// routers, brokers and connections, and then accounts for every record.
//
// Usage, in this folder:
//
//	go run . [-mode full|short|soak] [-seed N] [-mutant NAME] [-keep]
//
// It exits with status 0 if every promise held or, given a mutant, if the checker
// caught it. docs/faults.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	mode   mode
	seed   uint64
	mutant *mutant // nil for the router as it is
	keep   bool
}

func main() {
	opts := options{mode: modes["full"]}
	flag.Func("mode", "the kind of run: "+choices(modes)+" (default full)", func(name string) (err error) {
		opts.mode, err = choose(modes, name)
		return err
	})
	flag.Func("mutant", "alter the router, and expect the checker to catch it: "+choices(mutants), func(name string) (err error) {
		opts.mutant, err = choose(mutants, name)
		return err
	})
	flag.Uint64Var(&opts.seed, "seed", 0, "chooses the faults and the failing records (default: a random one)")
	flag.BoolVar(&opts.keep, "keep", false, "keep the routers' logs and journals even if the run passes")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "chaos: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	if opts.seed == 0 {
		opts.seed = 1 + rand.Uint64N(1e9)
	}

	if err := execute(opts); err != nil {
		fmt.Fprintf(os.Stderr, "FAIL (seed %d): %v\n", opts.seed, err)
		os.Exit(1)
	}
	fmt.Printf("PASS (seed %d)\n", opts.seed)
}

func execute(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	dir, err := os.MkdirTemp("", "shunt-chaos-")
	if err != nil {
		return err
	}

	outcome, err := perform(ctx, opts, dir)
	if outcome != nil {
		outcome.print(os.Stdout)
		err = errors.Join(err, outcome.verdict())
	}
	if opts.keep || err != nil && ctx.Err() == nil {
		fmt.Println("logs and journals are in", dir)
		return err
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func choose[V any](from map[string]V, name string) (V, error) {
	v, ok := from[name]
	if !ok {
		return v, errors.New("choose one of " + choices(from))
	}
	return v, nil
}

func choices[V any](from map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(from)), ", ")
}
