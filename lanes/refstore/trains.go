package refstore

import (
	"context"
	"fmt"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
)

// trainsPrefix holds a ref for the last commit of each train that was built.
const trainsPrefix = "refs/landfall/trains/"

// TrainRef returns the ref that pins the train which one run of a job has built.
func TrainRef(logID string, token events.Seq) gitexec.Ref {
	return gitexec.Ref(fmt.Sprintf("%s%s/%d", trainsPrefix, logID, token))
}

// PruneTrains deletes the refs of trains whose commits the ref of the last landing also holds, and returns their number.
// So every commit that an event names stays pinned, even if the base is rewound afterwards. It reads the whole log.
func (s *Stores) PruneTrains(ctx context.Context, lg *log.Log) (int, error) {
	var landed events.SHA
	var intent events.SwapIntent
	err := lg.Read(ctx, events.Head{}, func(e events.Event) error {
		switch d := e.Data.(type) {
		case events.SwapIntent:
			intent = d
		case events.Swapped:
			landed = intent.To.Commit
		}
		return nil
	})
	if err != nil || landed == "" {
		return 0, err
	}
	contained, err := s.repo.RefsWithin(ctx, trainsPrefix, landed)
	redundant := map[gitexec.Ref]events.SHA{}
	for ref, commit := range contained {
		if commit != landed {
			redundant[ref] = ""
		}
	}
	if err != nil || len(redundant) == 0 || len(redundant) == len(contained) {
		return 0, err
	}
	return len(redundant), s.repo.SetRefs(ctx, redundant)
}
