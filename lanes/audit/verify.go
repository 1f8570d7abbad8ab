package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/config"
	"landfall/lanes/fleet"
	"landfall/projections/explain"
	"landfall/projections/invariants"
)

const (
	// maxFindings bounds the faults that a check lists. One bad event can make all that follow it look bad.
	maxFindings = 100
	blobReaders = 8
)

// Findings is what a check of the whole log against the repository found.
type Findings struct {
	// Events, Blobs and Landings count what was checked.
	Events   events.Seq `json:"events"`
	Blobs    int        `json:"blobs"`
	Landings int        `json:"landings"`
	// Faults fail the check. Damage to the log comes first, since it may be the cause of the rest.
	Faults []Finding `json:"faults"`
	// Notes are losses that a person has dealt with, or that break no promise.
	Notes []Finding `json:"notes"`
	Base  string    `json:"base"`
	// Others are the commits on the base's first-parent line that this log did not land, newest first.
	Others []Outsider `json:"others"`
}

// FindingKind says what a finding is about.
type FindingKind string

// The kinds of finding.
const (
	FindingLog     FindingKind = "log"
	FindingPromise FindingKind = "promise"
	FindingBlob    FindingKind = "blob"
	FindingLanding FindingKind = "landing"
	FindingBranch  FindingKind = "branch"
)

// A Finding is one thing that is amiss, at the first event that it may concern.
type Finding struct {
	Kind    FindingKind `json:"kind"`
	Seq     events.Seq  `json:"seq"`
	Message string      `json:"message"`
}

// An Outsider is a commit of the base that this log did not land.
type Outsider struct {
	Commit  events.SHA `json:"commit"`
	Subject string     `json:"subject"`
	// Gap is set if Landfall made the commit, in events that this gap stands for.
	Gap events.Seq `json:"gap,omitempty"`
}

// An inspection gathers, in one pass over the log, all that the log claims of the world.
type inspection struct {
	fleet *fleet.Fleet
	Findings
	promises *invariants.Checker
	head     events.Head
	// damaged is set if the log could not be read to its end.
	damaged bool
	policy  *events.Policy

	// logIDs has each id that the log has had, with the gap that ended it, if one did.
	logIDs  map[string]events.Seq
	logID   string
	lastGap events.Seq

	blobs    map[events.Digest]events.Seq
	branches []branchClaim
	swaps    []swapClaim
	// boarded has the last swap that was announced with each story aboard.
	boarded map[events.StoryKey]events.Seq
}

type branchClaim struct {
	seq    events.Seq
	branch string
	commit events.SHA
}

// A swapClaim is an announced swap. Done is the event that says that it took place.
type swapClaim struct {
	events.SwapIntent
	seq, done events.Seq
	policy    *events.Policy
}

// Verify checks the whole log, its blobs and the repository against one another.
// It needs no more than fleet.Connect, so it works on a damaged log, and a daemon may
// run meanwhile. An error means that the check could not be made.
func Verify(ctx context.Context, f *fleet.Fleet) (Findings, error) {
	in := &inspection{
		fleet: f, Findings: Findings{Faults: []Finding{}, Notes: []Finding{}, Others: []Outsider{}}, promises: invariants.NewChecker(),
		logIDs: map[string]events.Seq{}, blobs: map[events.Digest]events.Seq{}, boarded: map[events.StoryKey]events.Seq{},
	}
	// The file stands in until the log has recorded a policy.
	if file, err := config.Load(f.Repo.Root); err == nil {
		in.policy = &file.Policy
	}
	// The base is read between two readings of the log. So it has every swap
	// of the first, and the second has every event that its commits name.
	if err := in.readOn(ctx); err != nil {
		return Findings{}, err
	}
	settled := in.head.Seq
	line, err := in.firstParents(ctx)
	if err == nil {
		err = in.readOn(ctx)
	}
	for _, check := range []func() error{
		func() error { return in.checkLine(ctx, line) },
		func() error { return in.checkSwaps(ctx, line, settled) },
		func() error { return in.checkBranches(ctx) },
		func() error { return in.checkBlobs(ctx) },
	} {
		if err == nil {
			err = check()
		}
	}
	in.Events = in.head.Seq
	rank := map[FindingKind]int{FindingLog: -1}
	slices.SortStableFunc(in.Faults, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(rank[a.Kind], rank[b.Kind]), cmp.Compare(a.Seq, b.Seq))
	})
	in.Faults = in.Faults[:min(len(in.Faults), maxFindings)]
	return in.Findings, err
}

// found records a fault or, if it is excused, a note.
func (in *inspection) found(excused bool, kind FindingKind, seq events.Seq, format string, args ...any) {
	list := &in.Faults
	if excused {
		list = &in.Notes
	}
	*list = append(*list, Finding{Kind: kind, Seq: seq, Message: fmt.Sprintf(format, args...)})
}

func (in *inspection) readOn(ctx context.Context) error {
	if in.damaged {
		return nil
	}
	err := in.fleet.Log.Read(ctx, in.head, func(e events.Event) error {
		in.see(e)
		return nil
	})
	damage := log.AsDamage(err)
	if in.damaged = damage != nil; !in.damaged {
		return err
	}
	in.found(false, FindingLog, damage.Good.Seq+1, "the log is damaged at event %d: %s", damage.Good.Seq+1, damage.Reason)
	return nil
}

func (in *inspection) see(e events.Event) {
	in.head = e.Head()
	if err := in.promises.Add(e); err != nil && len(in.Faults) < maxFindings {
		in.found(false, FindingPromise, e.Seq, "%v", err)
	}
	for _, blob := range blobsOf(e.Data) {
		if blob != "" {
			in.blobs[blob] = e.Seq
		}
	}
	switch d := e.Data.(type) {
	case events.Opened:
		in.logID, in.logIDs[d.Log] = d.Log, 0
	case events.Gap:
		in.logIDs[in.logID] = e.Seq
		in.logID, in.logIDs[d.Log], in.lastGap = d.Log, 0, e.Seq
		in.found(true, FindingLog, e.Seq, "event %d records a gap: %s", e.Seq, explain.Describe(e))
	case events.Configured:
		in.policy = &d.Policy
	case events.Receipt:
		if len(d.Commits) > 0 {
			in.branches = append(in.branches, branchClaim{e.Seq, d.Branch, d.Head})
		}
	case events.Replayed:
		in.branches = append(in.branches, branchClaim{e.Seq, d.Branch, d.Commit})
	case events.SwapIntent:
		for _, car := range d.Cars {
			in.boarded[car.Story.Key()] = e.Seq
		}
		in.swaps = append(in.swaps, swapClaim{SwapIntent: d, seq: e.Seq, policy: in.policy})
	case events.Swapped:
		if n := len(in.swaps); n > 0 && in.swaps[n-1].Train == d.Train {
			in.swaps[n-1].done = e.Seq
		}
	}
}

// blobsOf returns the blobs that a payload names. Some may be empty.
func blobsOf(data events.Data) (blobs []events.Digest) {
	if turn := events.TurnOf(data); turn != nil {
		blobs = append(blobs, turn.Brief, turn.Transcript)
	}
	if step, ok := data.(events.StepResult); ok {
		blobs = append(blobs, step.Output)
	}
	for _, run := range events.RunsOf(data) {
		blobs = append(blobs, run.Output)
	}
	return blobs
}

func (in *inspection) checkBlobs(ctx context.Context) error {
	digests := slices.Sorted(maps.Keys(in.blobs))
	missing := make([]bool, len(digests))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobReaders)
	for i, digest := range digests {
		group.Go(func() error {
			_, err := in.fleet.Log.Blob(ctx, digest)
			if missing[i] = errors.Is(err, log.ErrNoBlob); missing[i] {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	in.Blobs = len(digests)
	for i, digest := range digests {
		if seq := in.blobs[digest]; missing[i] {
			in.found(seq < in.lastGap, FindingBlob, seq, "blob %s, which event %d names, is missing or altered", digest.Short(), seq)
		}
	}
	return err
}
