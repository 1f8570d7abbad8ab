package machine

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/source"
	"landfall/projections/evidence"
)

const (
	// mutationTime is how long after the first mutant another may still start.
	mutationTime = 2 * time.Minute
	// A mutant may take mutantFactor times as long as the unchanged code, and mutantSlack more.
	mutantFactor = 3
	mutantSlack  = 10 * time.Second
	// limitMemory holds each process to 4 GiB of data, since a mutant can turn a loop that allocates into one that never ends.
	limitMemory = "ulimit -d 4194304 2>/dev/null\n"
)

// RunMutants runs a trial as it is, and then with each mutant, all in one copy. The result has the mutants for which there
// was time, or none if the trial does not pass as it is.
func (m *Machine) RunMutants(ctx context.Context, t Trial, plan events.Mutation) (events.Mutation, error) {
	end, err := m.admit(ctx, t)
	if err != nil {
		return plan, err
	}
	defer end()
	tried, timeout := plan, time.Duration(m.Policy.Gate.Timeout)
	tried.Mutants = nil
	err = m.inPreparedCopy(ctx, t, func(sh Shell, setup Exit) error {
		if tried.WallMS += setup.setup.Milliseconds(); !setup.Green() {
			return nil
		}
		defer func(began time.Time) { tried.WallMS += time.Since(began).Milliseconds() }(time.Now())
		sh.preamble = limitMemory
		x, err := m.shared.confirm(ctx, false, func() (Exit, error) { return sh.RunTests(ctx, t, timeout) })
		control := m.runOf(t, x)
		if err != nil || !evidence.CanKill(control) {
			return err
		}
		limit := min(mutantFactor*x.Process.Wall+mutantSlack, timeout)
		began := time.Now()
		for _, mutant := range plan.Mutants {
			if time.Since(began) > mutationTime {
				break
			}
			mutant.Result = events.MutantUnbuilt
			err := sh.withMutant(mutant, func() error {
				x, err := m.shared.confirm(ctx, true, func() (Exit, error) { return sh.runMutant(ctx, t, plan.SetUpEach, limit) })
				mutant.Result = evidence.RuleOnMutant(control, m.runOf(t, x))
				return err
			})
			if err != nil {
				return err
			}
			tried.Mutants = append(tried.Mutants, mutant)
		}
		return nil
	})
	return tried, err
}

func (sh Shell) runMutant(ctx context.Context, t Trial, setUp bool, limit time.Duration) (Exit, error) {
	if setUp {
		// The copy must not count as set up afterwards, since what it has installed may hold the mutant.
		defer ForgetSetup(sh.Copy)
		ForgetSetup(sh.Copy)
		if x, err := sh.SetUpForGate(ctx, t.Commit); err != nil || !x.Green() {
			return x, err
		}
	}
	return sh.RunTests(ctx, t, limit)
}

// withMutant calls run while a file of the copy has a mutant's edit. It does not if the file is no longer as it was committed.
func (sh Shell) withMutant(mutant events.Mutant, run func() error) error {
	root, err := os.OpenRoot(sh.Copy.Dir)
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = root.Close() }()
	original, mutated, ok := readMutated(root, mutant)
	if !ok {
		return nil
	}
	if err := rewrite(root, mutant.Path, mutated); err != nil {
		return err
	}
	return errors.CombineErrors(run(), rewrite(root, mutant.Path, original))
}

// readMutated returns a file as it is and with a mutant's edit. The tests have run in the copy, so it may be anything by now.
func readMutated(root *os.Root, mutant events.Mutant) (original, mutated []byte, ok bool) {
	const maxFile = 8 << 20
	if info, err := root.Lstat(mutant.Path); err != nil || !info.Mode().IsRegular() || info.Size() > maxFile {
		return nil, nil, false
	}
	original, err := root.ReadFile(mutant.Path)
	if err == nil {
		mutated, err = source.Apply(original, mutant)
	}
	return original, mutated, err == nil
}

// rewrite replaces the content of a file. It does not block if a test has put a FIFO there.
func rewrite(root *os.Root, name string, content []byte) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return errors.WithStack(err)
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
