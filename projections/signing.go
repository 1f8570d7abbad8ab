package projections

import (
	"time"

	"landfall/events"
)

// Signing is the subsystem that escalates a key with which commits cannot be signed. The jobs that need it are retried
// with a back-off meanwhile, so landings go on as soon as a person has unlocked it.
type Signing struct {
	// Stop is set from a failure to sign until a commit has been made for the base.
	Stop *Stop
}

func (*Signing) check(*State, events.Event) error         { return nil }
func (*Signing) neededJobs(*State, time.Time) []neededJob { return nil }
func (*Signing) dueEvents(*State) []events.Event          { return nil }

func (g *Signing) apply(s *State, e events.Event, _ *RunningJob) {
	switch d := e.Data.(type) {
	case events.Failure:
		if d.Kind == events.FaultSigning && g.Stop == nil {
			g.Stop = newStop(e, events.ReasonSigning, "nothing can land: "+d.Message)
		}
	case events.SwapIntent, events.FollowIntent:
		g.Stop = nil
	case events.BoardAdvanced:
		if s.Policy.Board.InRepository() {
			g.Stop = nil
		}
	}
}

func (g *Signing) attention(s *State) []Attention {
	if g.Stop == nil || s.Train == nil && len(s.scheduler(s.Time).pushJobs()) == 0 {
		return nil
	}
	return []Attention{{Subject: "signing", Wait: *g.Stop.wait("landfall doctor"), stop: g.Stop}}
}
