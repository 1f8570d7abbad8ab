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
	"landfall/lanes/trailer"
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
	// Dropped counts the transcripts that are gone because a person dropped them. They are not among Blobs.
	Dropped int `json:"dropped_transcripts"`
	// Faults make the check fail. Damage to the log comes first, since it may be the cause of the rest.
	Faults []Finding `json:"faults"`
	// Notes are losses that a person has dealt with, or that violate no invariant.
	Notes []Finding `json:"notes"`
	Base  string    `json:"base"`
	// Others are the commits on the base's first-parent line that this log did not land, newest first.
	Others []OtherCommit `json:"others"`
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

// A Finding is one fault or note. Seq is the first event that it may concern.
type Finding struct {
	Kind    FindingKind `json:"kind"`
	Seq     events.Seq  `json:"seq"`
	Message string      `json:"message"`
}

// An OtherCommit is a commit of the base that this log did not land.
type OtherCommit struct {
	Commit  events.SHA `json:"commit"`
	Subject string     `json:"subject"`
	// Gap is set if Landfall made the commit, but a restore lost its events. It is the event that records that loss.
	Gap events.Seq `json:"gap,omitempty"`
}

// A verifier collects, in one pass over the log, the commits, branches and blobs that the log names, and then checks them.
type verifier struct {
	fleet *fleet.Fleet
	Findings
	invariants *invariants.Checker
	head       events.Head
	// damaged is set if the log could not be read to its end.
	damaged bool
	policy  *events.Policy

	// logIDs has each id that the log has had, with the gap that ended it, if one did.
	logIDs  map[string]events.Seq
	logID   string
	lastGap events.Seq

	blobs map[events.Digest]blobUse
	// dropped has the last event that dropped each transcript.
	dropped  map[events.Digest]events.Seq
	branches []recordedBranch
	swaps    []recordedSwap
	// lastSwapOf has, for each story, the last SwapIntent that includes it.
	lastSwapOf map[events.StoryKey]events.Seq
	// moved has, for each landing that a rewrite has moved, the commit that was last seen to hold its change.
	moved map[events.SHA]events.SHA
}

// A blobUse is the last event that names a blob, and the latest start of a job that stored it.
type blobUse struct{ seq, began events.Seq }

// A recordedBranch is the commit that an event says an attempt's branch holds.
type recordedBranch struct {
	seq    events.Seq
	branch string
	commit events.SHA
}

// A recordedSwap is the SwapIntent at seq, with the policy then in force. done is its Swapped event, or zero.
type recordedSwap struct {
	events.SwapIntent
	seq, done events.Seq
	policy    *events.Policy
}

// Verify checks the whole log, its blobs and the repository against one another.
// It needs no more than fleet.Connect, so it works on a damaged log, and a daemon may
// run meanwhile. An error means that the check could not be made.
func Verify(ctx context.Context, f *fleet.Fleet) (Findings, error) {
	v := &verifier{
		fleet: f, Findings: Findings{Faults: []Finding{}, Notes: []Finding{}, Others: []OtherCommit{}}, invariants: invariants.NewChecker(),
		logIDs: map[string]events.Seq{}, blobs: map[events.Digest]blobUse{}, lastSwapOf: map[events.StoryKey]events.Seq{},
		moved:   map[events.SHA]events.SHA{},
		dropped: map[events.Digest]events.Seq{},
	}
	// The config file is used until the log has recorded a policy.
	if file, err := config.Load(f.Repo.Root); err == nil {
		v.policy = &file.Policy
	}
	// A daemon may be landing stories, so the base is read between two readings of the log. Then the base
	// has every swap of the first reading, and the second reading has every event that the base's commits name.
	if err := v.readNewEvents(ctx); err != nil {
		return Findings{}, err
	}
	firstRead := v.head.Seq
	line, err := v.firstParents(ctx)
	if err == nil {
		err = v.readNewEvents(ctx)
	}
	for _, check := range []func() error{
		func() error { return v.checkSwaps(ctx, line, firstRead) },
		func() error { return v.checkBaseCommits(ctx, line) },
		func() error { return v.checkBranches(ctx) },
		func() error { return v.checkBlobs(ctx) },
	} {
		if err == nil {
			err = check()
		}
	}
	v.Events = v.head.Seq
	rank := map[FindingKind]int{FindingLog: -1}
	slices.SortStableFunc(v.Faults, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(rank[a.Kind], rank[b.Kind]), cmp.Compare(a.Seq, b.Seq))
	})
	v.Faults = v.Faults[:min(len(v.Faults), maxFindings)]
	return v.Findings, err
}

func (v *verifier) fault(kind FindingKind, seq events.Seq, format string, args ...any) {
	v.Faults = append(v.Faults, Finding{Kind: kind, Seq: seq, Message: fmt.Sprintf(format, args...)})
}

func (v *verifier) note(kind FindingKind, seq events.Seq, format string, args ...any) {
	v.Notes = append(v.Notes, Finding{Kind: kind, Seq: seq, Message: fmt.Sprintf(format, args...)})
}

// readNewEvents reads the log from where it last stopped. Damage is a fault, and not an error.
func (v *verifier) readNewEvents(ctx context.Context) error {
	if v.damaged {
		return nil
	}
	err := v.fleet.Log.Read(ctx, v.head, func(e events.Event) error {
		v.collect(e)
		return nil
	})
	damage := log.AsDamage(err)
	if damage == nil {
		return err
	}
	v.damaged = true
	v.fault(FindingLog, damage.Good.Seq+1, "the log is damaged at event %d: %s", damage.Good.Seq+1, damage.Reason)
	return nil
}

// collect checks an event against the invariants, and remembers what it says about git and the blobs.
func (v *verifier) collect(e events.Event) {
	v.head = e.Head()
	if err := v.invariants.Add(e); err != nil && len(v.Faults) < maxFindings {
		v.fault(FindingPromise, e.Seq, "%v", err)
	}
	for _, blob := range events.BlobsOf(e.Data) {
		if blob != "" {
			v.blobs[blob] = blobUse{seq: e.Seq, began: max(v.blobs[blob].began, cmp.Or(e.Run, e.Seq))}
		}
	}
	switch d := e.Data.(type) {
	case events.Opened:
		v.logID = trailer.ShortID(d.Log)
		v.logIDs[v.logID] = 0
	case events.Gap:
		v.logIDs[v.logID] = e.Seq
		v.logID, v.lastGap = trailer.ShortID(d.Log), e.Seq
		v.logIDs[v.logID] = 0
		v.note(FindingLog, e.Seq, "event %d records a gap: %s", e.Seq, explain.Describe(e))
	case events.Observed:
		for _, moved := range d.Moved {
			v.moved[moved.Landing] = moved.Commit
		}
	case events.TranscriptsDropped:
		for _, blob := range d.Blobs {
			v.dropped[blob] = e.Seq
		}
	case events.Configured:
		v.policy = &d.Policy
	case events.Receipt:
		if len(d.Commits) > 0 {
			v.branches = append(v.branches, recordedBranch{e.Seq, d.Branch, d.Head})
		}
	case events.Replayed:
		v.branches = append(v.branches, recordedBranch{e.Seq, d.Branch, d.Commit})
	case events.SwapIntent:
		for _, car := range d.Cars {
			v.lastSwapOf[car.Story.Key()] = e.Seq
		}
		v.swaps = append(v.swaps, recordedSwap{SwapIntent: d, seq: e.Seq, policy: v.policy})
	case events.Swapped:
		if n := len(v.swaps); n > 0 && v.swaps[n-1].Train == d.Train {
			v.swaps[n-1].done = e.Seq
		}
	}
}

func (v *verifier) checkBlobs(ctx context.Context) error {
	uses := maps.Clone(v.blobs)
	digests := slices.Sorted(maps.Keys(uses))
	missing := make([]bool, len(digests))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(blobReaders)
	for i, digest := range digests {
		group.Go(func() error {
			_, err := v.fleet.Log.Blob(reading, digest)
			if errors.Is(err, log.ErrNoBlob) {
				missing[i] = true
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	if err == nil && slices.Contains(missing, true) {
		err = v.readNewEvents(ctx) // `landfall gc` may have dropped them meanwhile.
	}
	v.Blobs = len(digests)
	for i, digest := range digests {
		if !missing[i] {
			continue
		}
		// A job that began before a drop may have found its transcript already stored, just before that was deleted.
		if v.dropped[digest] > uses[digest].began {
			v.Blobs, v.Dropped = v.Blobs-1, v.Dropped+1
			continue
		}
		seq, report := uses[digest].seq, v.fault
		if seq < v.lastGap {
			report = v.note // A person accepted the loss when they restored the log.
		}
		report(FindingBlob, seq, "blob %s, which event %d names, is missing or altered", digest.Short(), seq)
	}
	return err
}
