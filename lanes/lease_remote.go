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
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/waits"
	"landfall/projections"
	"landfall/projections/wording"
)

const (
	// A lease is renewed at every fourth poll, within these bounds, and its term is three renewals.
	pollsPerRenewal, renewalsPerTerm = 4, 3
	minRenewal, maxRenewal           = 2 * time.Second, time.Minute
	minTerm, maxTerm                 = 10 * time.Second, renewalsPerTerm * maxRenewal
	// leaseCommits is how many commits one process's renewals cycle through, so that they do not fill either repository.
	// A cycle lasts longer than a term, so whoever looks at least once a term cannot miss that the lease was renewed.
	leaseCommits = 16
	// foregroundPoll is the longest pause between two looks at the lease by a drive without --loop, which a person is waiting for.
	foregroundPoll = 3 * time.Second
	// releaseTimeout is how long a drive that has ended waits for an idle remote. The lease would expire anyway.
	releaseTimeout = 5 * time.Second
)

// errStandbyEnded says that a drive has used up its ticks while it waited for the lease.
var errStandbyEnded = errors.New("drive stopped while it waited for the lease")

// A remoteLease is the lease of clones that each have a log of their own: a ref on their remote. It only keeps them
// from running the same turns twice, since the swap of the base is safe without it. So a daemon stands by only if it
// has seen another clone's lease, and goes on if the remote is unreachable or refuses the ref.
type remoteLease struct {
	daemon  *daemon
	policy  *events.Policy
	remote  gitexec.Remote
	poll    time.Duration
	renewal time.Duration

	mine gitexec.Lease
	// commit is where this process last put the lease, as far as it knows.
	commit events.SHA
	// pushed is set once this process has tried to push the lease, and everHeld once it has held it.
	pushed, everHeld bool
	other            otherLease
	refusal          repeatedFailure
}

// An otherLease is another process's lease, and for how long it has been seen unchanged.
// Only this machine's clock is used, so the clocks of two machines need not agree.
type otherLease struct {
	lease               gitexec.Lease
	commit              events.SHA
	firstSeen, lastSeen time.Time
	expired             bool
}

// see notes that the lease was found at a commit.
func (o *otherLease) see(commit events.SHA, lease gitexec.Lease, now time.Time) {
	term := min(lease.Term, maxTerm)
	// After a long time without a look, the holder may have been cut off just as this process was. It then gets a whole term again.
	if commit != o.commit || !o.expired && elapsed(o.lastSeen, now) > term {
		*o = otherLease{commit: commit, firstSeen: now}
	}
	o.lease, o.lastSeen = lease, now
	o.expired = o.expired || now.Sub(o.firstSeen) >= term
}

func (o *otherLease) valid() bool { return o.commit != "" && !o.expired }

// elapsed also goes by the wall clock, which keeps running while the machine sleeps.
func elapsed(from, to time.Time) time.Duration {
	return max(to.Sub(from), to.Round(0).Sub(from.Round(0)))
}

func newRemoteLease(d *daemon, p *events.Policy) *remoteLease {
	renewal := min(max(pollsPerRenewal*time.Duration(p.Poll), minRenewal), maxRenewal)
	host, _ := os.Hostname()
	return &remoteLease{
		daemon: d, policy: p, remote: d.fleet.Refs.Remote(p.Remote).WithShortTimeout().Git,
		poll: min(time.Duration(p.Poll), renewal), renewal: renewal,
		mine: gitexec.Lease{
			Clone: fleet.CloneID(d.fleet.Repo), Since: time.Now().UTC(), Holder: fmt.Sprintf("the clone at %s:%s", host, d.fleet.Repo.Root),
			Term: max(renewalsPerTerm*renewal, minTerm),
		},
		refusal: repeatedFailure{
			reporter: d.reporter, about: "drives without the lease " + string(gitexec.LeaseRef(p.Base)) + ", so another clone would not stand by",
		},
	}
}

// readLease returns the lease in a commit. One that cannot be read counts as held.
func readLease(ctx context.Context, remote gitexec.Remote, commit events.SHA) gitexec.Lease {
	lease, err := remote.ReadLease(ctx, commit)
	if err != nil {
		return gitexec.Lease{Holder: unnamedHolder, Term: maxTerm}
	}
	lease.Holder = cmp.Or(wording.FirstLine(lease.Holder), unnamedHolder)
	return lease
}

// refresh finds out who has the lease, and returns its commit.
func (l *remoteLease) refresh(ctx context.Context) (events.SHA, error) {
	commit, err := l.remote.FindLease(ctx, l.policy.Base)
	if err != nil {
		l.other.lastSeen = time.Time{}
		return "", err
	}
	l.commit = ""
	if commit == "" {
		l.other = otherLease{}
		return "", nil
	}
	// The lock on the repository proves that an earlier process with this clone's id is dead. A later one must be running in a copy of the clone.
	if lease := readLease(ctx, l.remote, commit); lease.Clone == l.mine.Clone && (!l.everHeld || lease.Since.Equal(l.mine.Since)) {
		l.commit, l.other = commit, otherLease{}
	} else {
		l.other.see(commit, lease, time.Now())
	}
	return commit, nil
}

// claim takes or renews the lease unless another process holds it, and reports whether this process may drive.
func (l *remoteLease) claim(ctx context.Context) bool {
	const tries = 3
	err := gitexec.ErrRefMoved
	for try := 0; try < tries && errors.Is(err, gitexec.ErrRefMoved); try++ {
		from := l.commit
		if from == "" || try > 0 {
			if from, err = l.refresh(ctx); err != nil || l.other.valid() {
				return !l.other.valid()
			}
		}
		l.mine.Renewal, l.pushed = (l.mine.Renewal+1)%leaseCommits, true
		if l.commit, err = l.remote.SwapLease(ctx, l.policy.Base, from, l.mine); err != nil {
			l.commit = ""
		}
	}
	if err == nil {
		l.everHeld, l.other = true, otherLease{}
	}
	if !errors.Is(err, gitexec.ErrUnreachable) { // An outage is reported through the log.
		l.refusal.update(ctx, err)
	}
	return true
}

func (l *remoteLease) acquire(ctx context.Context) error {
	if won, err := l.firstClaim(ctx); won || err != nil {
		return err
	}
	if !l.daemon.opts.Loop {
		return l.awaitExpiry(ctx)
	}
	// While it stands by, the daemon keeps the log up to date with the board, and runs the turns of this clone's planning commands.
	standby := *l.daemon
	standby.opts.Only = projections.Job.IsPlanning
	waiting, acquired := context.WithCancel(ctx)
	defer acquired()
	l.announceHolder()
	var won bool
	join := graceful.Go(waiting, func(ctx context.Context) {
		defer acquired()
		for holder := l.other.lease.Holder; !won && graceful.Sleep(ctx, l.poll); {
			won = l.claim(ctx)
			if !won && l.other.lease.Holder != holder {
				holder = l.other.lease.Holder
				l.announceHolder()
			}
		}
	})
	err := standby.drive(waiting)
	join()
	if err == nil && won {
		return nil
	}
	l.release(ctx)
	return cmp.Or(err, errStandbyEnded)
}

func (l *remoteLease) firstClaim(ctx context.Context) (won bool, err error) {
	ctx, stopNoting := l.daemon.reporter.noteWaits(ctx)
	defer stopNoting()
	// A config that cannot work must not leave a lease behind.
	if _, err := l.daemon.fleet.Refs.ResolveBase(ctx, l.policy); err != nil {
		return false, err
	}
	defer waits.ForRemote(ctx, l.policy.Remote, "give it the lease on "+l.policy.Base)()
	return l.claim(ctx), nil
}

func (l *remoteLease) announceHolder() {
	holder := l.other.lease.Holder
	l.daemon.announceStandby(holder, fmt.Sprintf("standing by: %s drives %s", holder, l.policy.Base))
}

// awaitExpiry waits until the other process's lease is released or expires. It gives up when that is renewed.
func (l *remoteLease) awaitExpiry(ctx context.Context) error {
	first := l.other
	l.daemon.announceStandby(first.lease.Holder, fmt.Sprintf("%s has the lease on %s: waiting up to %s to see whether it still drives",
		first.lease.Holder, l.policy.Base, min(first.lease.Term, maxTerm)))
	for graceful.Sleep(ctx, min(l.poll, foregroundPoll)) {
		if l.claim(ctx) {
			return nil
		}
		if l.other.commit != first.commit || time.Since(first.firstSeen) > 2*maxTerm {
			return errLeaseHeld(l.other.lease.Holder)
		}
	}
	return ctx.Err()
}

func (l *remoteLease) hold(ctx context.Context) (context.Context, func(), error) {
	held, lose := context.WithCancelCause(ctx)
	remoteIsDown := l.daemon.fleet.Ledger.RemoteIsDown
	// Renewals go on after ctx has ended, while the jobs save their work.
	join := graceful.Go(context.WithoutCancel(ctx), func(ctx context.Context) {
		// After the machine has slept, or after an outage, another clone may be driving. So the lease is then renewed at once.
		for last, down := time.Now(), remoteIsDown(); graceful.Sleep(ctx, tick); {
			wasDown := down
			down = remoteIsDown()
			if backUp := wasDown && !down; !backUp && elapsed(last, time.Now()) < l.renewal {
				continue
			}
			last = time.Now()
			if !l.claim(ctx) {
				lose(errors.Mark(errors.Newf("stopped driving, since %s has the lease on %s", l.other.lease.Holder, l.policy.Base), errLeaseLost))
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

// release gives up the lease, if this process has it and the remote answers.
func (l *remoteLease) release(ctx context.Context) {
	if !l.pushed || l.other.commit != "" && l.commit == "" {
		return
	}
	ctx, cancel := graceful.Context(ctx)
	defer cancel()
	usual := l.remote
	l.remote = usual.WithIdleTimeout(releaseTimeout)
	defer func() { l.remote, l.commit, l.pushed = usual, "", false }()
	if l.commit == "" { // The last push may have arrived although it got no answer.
		if _, err := l.refresh(ctx); err != nil || l.commit == "" {
			return
		}
	}
	if err := l.remote.DropLease(ctx, l.policy.Base, l.commit); errors.Is(err, gitexec.ErrForbidden) {
		// On a remote that lets no ref be deleted, leave a lease that has expired.
		expired := l.mine
		expired.Term = 0
		_, _ = l.remote.SwapLease(ctx, l.policy.Base, l.commit, expired)
	}
}

// OtherDriver names the holder of the lease, if that is another clone. If no daemon runs here, it asks the remote.
func OtherDriver(ctx context.Context, f *fleet.Fleet, p *events.Policy, remoteIsDown bool) string {
	if driver, here := fleet.RunningDriver(f.Repo); here {
		return driver.StandsByFor
	}
	if !f.Embedded() || p.Remote == "" || remoteIsDown {
		return ""
	}
	remote := f.Refs.Remote(p.Remote).Git.WithIdleTimeout(releaseTimeout)
	commit, err := remote.FindLease(ctx, p.Base)
	if err != nil || commit == "" {
		return ""
	}
	if lease := readLease(ctx, remote, commit); lease.Clone != fleet.CloneID(f.Repo) && lease.Term > 0 {
		return lease.Holder
	}
	return ""
}
