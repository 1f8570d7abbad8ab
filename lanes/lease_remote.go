package lanes

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections"
	"landfall/projections/wording"
)

const (
	// A lease is renewed at every fourth poll, within these bounds, and holds for three renewals.
	pollsPerRenewal, renewalsPerTerm = 4, 3
	minRenewal, maxRenewal           = 2 * time.Second, time.Minute
	minTerm, maxTerm                 = 10 * time.Second, renewalsPerTerm * maxRenewal
	// leaseCommits is how many commits one process's renewals go round, so that they litter neither repository.
	// A round lasts longer than a term, so whoever looks at least once a term cannot miss that the lease has moved.
	leaseCommits = 16
	// waiterPoll is the longest pause between two looks of a drive that somebody is waiting for.
	waiterPoll = 3 * time.Second
	// releasePatience is how long a drive that has ended waits for a silent remote. The lease would run out anyway.
	releasePatience = 5 * time.Second
)

// errStandbyEnded says that a drive has used up its ticks while it stood by.
var errStandbyEnded = errors.New("the drive ended while it stood by")

// A remoteLease is the lease of clones that each have a log of their own: a ref on their remote. It only keeps them
// from buying the same turns, since the swap of the base is safe without it. So a drive stands by only for a holder
// that it has seen, and goes on if the remote is out of reach or refuses the ref.
type remoteLease struct {
	fleet *Fleet
	*drive
	base    string
	remote  gitexec.Remote
	poll    time.Duration
	renewal time.Duration

	mine gitexec.Lease
	// commit is where this process last put the lease, as far as it knows. pushed is set once it has tried.
	commit events.SHA
	pushed bool
	// led is set once it has held the lease.
	led bool
	// rival is the lease of another process, as it was last seen.
	rival sighting
	// refusal tells once of a remote that does not take the ref.
	refusal complaint
}

// A sighting is another process's lease, and for how long it has been seen unchanged.
// Only this machine's clock counts, so the clocks of two machines need not agree.
type sighting struct {
	gitexec.Lease
	commit      events.SHA
	first, last time.Time
	expired     bool
}

// see notes a look that found a lease.
func (s *sighting) see(commit events.SHA, lease gitexec.Lease, now time.Time) {
	term := min(lease.Term, maxTerm)
	// After a gap, the holder may have been as cut off as this process was. It then gets a whole term again.
	if commit != s.commit || !s.expired && elapsed(s.last, now) > term {
		*s = sighting{commit: commit, first: now}
	}
	s.Lease, s.last = lease, now
	s.expired = s.expired || now.Sub(s.first) >= term
}

// elapsed also goes by the wall clock, which runs while the machine sleeps.
func elapsed(from, to time.Time) time.Duration {
	return max(to.Sub(from), to.Round(0).Sub(from.Round(0)))
}

func (s *sighting) holds() bool { return s.commit != "" && !s.expired }

func newRemoteLease(f *Fleet, d *drive) *remoteLease {
	p := &f.config.Policy
	renewal := min(max(pollsPerRenewal*time.Duration(p.Poll), minRenewal), maxRenewal)
	host, _ := os.Hostname()
	return &remoteLease{
		fleet: f, drive: d, base: p.Base, remote: f.remote(p).WithIdleTimeout(slotPatience),
		poll: min(time.Duration(p.Poll), renewal), renewal: renewal,
		mine: gitexec.Lease{
			Clone: f.cloneID(), Since: time.Now().UTC(), Holder: fmt.Sprintf("the clone at %s:%s", host, f.Repo.Root),
			Term: max(renewalsPerTerm*renewal, minTerm),
		},
		refusal: complaint{reporter: d.reporter, about: "drives without the lease " + string(gitexec.LeaseRef(p.Base)) + ", so another clone would not stand by"},
	}
}

// readLease returns the lease in a commit. One that cannot be read is held all the same.
func readLease(ctx context.Context, remote gitexec.Remote, commit events.SHA) gitexec.Lease {
	lease, err := remote.ReadLease(ctx, commit)
	if err != nil {
		return gitexec.Lease{Holder: unnamedHolder, Term: maxTerm}
	}
	lease.Holder = cmp.Or(wording.FirstLine(lease.Holder), unnamedHolder)
	return lease
}

// look finds out who has the lease, and returns its commit.
func (l *remoteLease) look(ctx context.Context) (events.SHA, error) {
	commit, err := l.remote.FindLease(ctx, l.base)
	if err != nil {
		l.rival.last = time.Time{}
		return "", err
	}
	if l.commit = ""; commit == "" {
		l.rival = sighting{}
		return "", nil
	}
	// The lock on the repository proves that an earlier process of this clone is dead. Any later one runs in a copy of it.
	if lease := readLease(ctx, l.remote, commit); lease.Clone == l.mine.Clone && (!l.led || lease.Since.Equal(l.mine.Since)) {
		l.commit, l.rival = commit, sighting{}
	} else {
		l.rival.see(commit, lease, time.Now())
	}
	return commit, nil
}

// claim takes or renews the lease unless a rival holds it, and reports whether this process may drive.
func (l *remoteLease) claim(ctx context.Context) bool {
	const tries = 3
	err := gitexec.ErrRefMoved
	for try := 0; try < tries && errors.Is(err, gitexec.ErrRefMoved); try++ {
		from := l.commit
		if from == "" || try > 0 {
			if from, err = l.look(ctx); err != nil || l.rival.holds() {
				return !l.rival.holds()
			}
		}
		l.mine.Renewal, l.pushed = (l.mine.Renewal+1)%leaseCommits, true
		if l.commit, err = l.remote.SwapLease(ctx, l.base, from, l.mine); err != nil {
			l.commit = ""
		}
	}
	if err == nil {
		l.led, l.rival = true, sighting{}
	}
	if !errors.Is(err, gitexec.ErrUnreachable) { // The log tells of an outage.
		l.refusal.update(ctx, err)
	}
	return true
}

func (l *remoteLease) acquire(ctx context.Context) error {
	if won, err := l.firstClaim(ctx); won || err != nil {
		return err
	}
	if !l.opts.Loop {
		return l.awaitRival(ctx)
	}
	// Meanwhile the log keeps up with the board, and this clone's planning commands get their turns.
	standby := *l.drive
	standby.opts.Only = projections.Job.IsPlanning
	waiting, acquired := context.WithCancel(ctx)
	defer acquired()
	l.announceRival()
	var won bool
	join := background(waiting, func(ctx context.Context) {
		defer acquired()
		for holder := l.rival.Holder; !won && rest(ctx, l.poll); {
			if won = l.claim(ctx); !won && l.rival.Holder != holder {
				holder = l.rival.Holder
				l.announceRival()
			}
		}
	})
	err := l.fleet.driveAlone(waiting, &standby)
	if join(); err == nil && won {
		return nil
	}
	l.release(ctx)
	return cmp.Or(err, errStandbyEnded)
}

func (l *remoteLease) firstClaim(ctx context.Context) (won bool, err error) {
	ctx, stopNoting := l.reporter.noteWaits(ctx)
	defer stopNoting()
	// A config that cannot work must not leave a lease behind.
	p := &l.fleet.config.Policy
	if _, err := l.fleet.resolveBase(ctx, p); err != nil {
		return false, err
	}
	defer l.fleet.remoteHome(p).beginWait(ctx, "give it the lease on "+l.base)()
	return l.claim(ctx), nil
}

func (l *remoteLease) announceRival() {
	l.standBy(l.rival.Holder, fmt.Sprintf("standing by: %s drives %s", l.rival.Holder, l.base))
}

// awaitRival waits until the rival's lease is released or runs out. A renewal shows that there is no point in that.
func (l *remoteLease) awaitRival(ctx context.Context) error {
	first := l.rival
	l.standBy(first.Holder, fmt.Sprintf("%s has the lease on %s: waiting up to %s to see whether it still drives", first.Holder, l.base, min(first.Term, maxTerm)))
	for rest(ctx, min(l.poll, waiterPoll)) {
		if l.claim(ctx) {
			return nil
		}
		if l.rival.commit != first.commit || time.Since(first.first) > 2*maxTerm {
			return errLeaseHeld(l.rival.Holder)
		}
	}
	return ctx.Err()
}

func (l *remoteLease) hold(ctx context.Context) (context.Context, func(), error) {
	held, lose := context.WithCancelCause(ctx)
	// Renewals go on while a stop saves the work.
	join := background(context.WithoutCancel(ctx), func(ctx context.Context) {
		// After a sleep of the machine, or an outage, another clone may be driving. That is found out at once.
		for last, out := time.Now(), l.fleet.RemoteIsOut(); rest(ctx, tick); {
			wasOut := out
			if out = l.fleet.RemoteIsOut(); elapsed(last, time.Now()) < l.renewal && (out || !wasOut) {
				continue
			}
			if last = time.Now(); !l.claim(ctx) {
				lose(errors.Mark(errors.Newf("stopped driving, since %s has the lease on %s", l.rival.Holder, l.base), errLeaseLost))
				return
			}
		}
	})
	return held, func() {
		join()
		lose(nil)
		l.release(ctx)
	}, nil
}

// release gives the lease up, if this process has it and the remote answers.
func (l *remoteLease) release(ctx context.Context) {
	if !l.pushed || l.rival.commit != "" && l.commit == "" {
		return
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	usual := l.remote
	l.remote = usual.WithIdleTimeout(releasePatience)
	defer func() { l.remote, l.commit, l.pushed = usual, "", false }()
	if l.commit == "" { // The last push may have arrived without an answer.
		if _, err := l.look(ctx); err != nil || l.commit == "" {
			return
		}
	}
	if err := l.remote.DropLease(ctx, l.base, l.commit); errors.Is(err, gitexec.ErrForbidden) {
		// A remote that lets no ref be deleted is left a lease that has run out.
		over := l.mine
		over.Term = 0
		_, _ = l.remote.SwapLease(ctx, l.base, l.commit, over)
	}
}

// OtherDriver names the holder of the lease, if that is another clone. With no drive here, it asks the remote.
func (f *Fleet) OtherDriver(ctx context.Context, p *events.Policy, remoteIsOut bool) string {
	if driver, here := RunningDriver(f.Repo); here {
		return driver.StandsByFor
	}
	if !f.embedded() || p.Remote == "" || remoteIsOut {
		return ""
	}
	remote := f.remote(p).WithIdleTimeout(releasePatience)
	commit, err := remote.FindLease(ctx, p.Base)
	if err != nil || commit == "" {
		return ""
	}
	if lease := readLease(ctx, remote, commit); lease.Clone != f.cloneID() && lease.Term > 0 {
		return lease.Holder
	}
	return ""
}
