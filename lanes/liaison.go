package lanes

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/internal/forge"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

// resumeReply is the reply that resumes a story. It is never an answer.
const resumeReply = "/resume"

// A forgeLink is a fleet's one connection to its forge, with what that has cached.
type forgeLink struct {
	sync.Mutex
	// to identifies the settings that client was made for.
	to     [3]string
	client *forge.Client
	// hearing keeps the sightings of pull requests in the order in which they were made.
	hearing sync.Mutex
	// round lets one round of errands run at a time, and guards summary.
	round   sync.Mutex
	summary summary
}

// forge returns the client of the policy's forge.
func (f *Fleet) forge(ctx context.Context, p *events.Policy) (*forge.Client, error) {
	l := &f.link
	l.Lock()
	defer l.Unlock()
	if to := [...]string{p.Remote, p.Forge.URL, p.Forge.Repo}; l.to != to {
		address, err := f.Repo.Remote(p.Remote).URL(ctx)
		if err == nil {
			l.client, err = forge.New(p.Forge, address)
		}
		if err != nil {
			return nil, errors.Mark(err, config.ErrInvalid)
		}
		l.to = to
	}
	return l.client, nil
}

// forgeSecrets returns the token, wherever it comes from, so that it is masked.
func (f *Fleet) forgeSecrets(ctx context.Context, p *events.Policy) []string {
	if !p.UsesForge() {
		return nil
	}
	client, err := f.forge(ctx, p)
	if err != nil {
		return nil
	}
	token, _ := client.Token(ctx) // That there is none shows at the first request.
	return strings.Fields(token)
}

// A liaison makes the forge show what the state says, and brings back what
// people have decided there. It runs beside the lanes and holds none of them.
type liaison struct {
	*Fleet
	client *forge.Client
	policy *events.Policy
	log    string
}

func (f *Fleet) liaison(ctx context.Context, p *events.Policy) (liaison, error) {
	client, err := f.forge(ctx, p)
	return liaison{f, client, p, f.LogID()}, err
}

// liaise makes one round of the errands. One that the forge turns down holds up no other.
func (m *Machine) liaise(ctx context.Context) error {
	if !m.policy.UsesForge() || m.plansOnly {
		return nil
	}
	defer beginForgeWait(ctx)()
	m.link.round.Lock()
	defer m.link.round.Unlock()
	errands := ledger.Read(m.Ledger, (*projections.State).ForgeTasks)
	l, err := m.liaison(ctx, &m.policy)
	if err != nil {
		return err
	}
	var round []func() error
	for _, pull := range errands.Pulls {
		round = append(round, func() error { return l.tend(ctx, pull.Branch) })
	}
	for _, call := range errands.Stops {
		round = append(round, func() error { return l.call(ctx, call) })
	}
	if m.policy.Board.OnForge() {
		round = append(round, func() error { return l.client.Board(m.policy.Board).MarkPaused(ctx, errands.Paused) })
	}
	if errands.Base != "" {
		round = append(round, func() error { return l.tendTrunk(ctx, errands.Base) })
	}
	for _, errand := range round {
		failure := errand()
		if err = errors.CombineErrors(err, failure); faultKind(failure) == events.FaultUnreachable || ctx.Err() != nil {
			break
		}
	}
	return m.noteOutage(ctx, events.ServiceForge, err)
}

// call tells of a stop on the story's issue and pull request, and acts on the first reply that can end it.
func (l liaison) call(ctx context.Context, call projections.StopNotice) error {
	places := []int{call.Pull}
	if l.policy.Board.OnForge() {
		places = append(places, forge.IssueNumber(call.Story))
	}
	for _, number := range places {
		if number == 0 {
			continue
		}
		replies, err := l.client.CommentOnce(ctx, number, forge.KeyOf(l.log, call.Stop, call.Code), func() (string, error) { return l.callText(ctx, call) })
		if err != nil {
			return err
		}
		for _, reply := range replies {
			if resumes := strings.EqualFold(reply.Text, resumeReply); resumes && call.Resumable {
				return l.decideAs(ctx, reply.Actor, call.Story, events.Resumed{})
			} else if !resumes && call.Answerable {
				return l.decideAs(ctx, reply.Actor, call.Story, events.Answer{Stop: call.Stop, Question: call.Message, Text: reply.Text})
			}
		}
	}
	return nil
}

func (l liaison) callText(ctx context.Context, call projections.StopNotice) (string, error) {
	text := fmt.Sprintf("Landfall has stopped work on this story (`%s`).\n\n%s", call.Code, forge.Quote(call.Message))
	if call.Code == projections.WaitCode(events.ReasonBlocked) {
		story, err := l.caseOf(ctx, call.Story)
		if err != nil {
			return "", err
		}
		text += "\nWhat became of each attempt:\n\n" + forge.Quote(explain.RetryBrief(story.Tries, forge.MaxQuote))
	}
	if call.Answerable {
		text += "\nThe next comment here by someone with write access is taken as the answer."
	}
	if call.Resumable {
		text += "\nA comment of `" + resumeReply + "` by someone with write access takes the story up again."
	}
	return text + "\nIn a terminal:\n\n" + forge.Quote(call.Command), nil
}

// decideAs appends what a person has decided on the forge. The log refuses what has come too late.
func (l liaison) decideAs(ctx context.Context, person events.Actor, story events.StoryID, decision events.Data) error {
	return ledger.IgnoreRefusal(l.Append(ctx, events.Event{Story: story, Actor: person, Data: decision}))
}

func (l liaison) caseOf(ctx context.Context, id events.StoryID) (explain.StoryDetail, error) {
	dossier := ledger.Read(l.Ledger, func(s *projections.State) (d explain.StoryRefs) {
		if st := s.Story(id); st != nil {
			d = explain.RefsOf(s, st)
		}
		return d
	})
	if err := l.Home(l.policy).obtain(ctx, dossier.Candidate); err != nil {
		return explain.StoryDetail{}, err
	}
	return l.Case(ctx, dossier)
}

func (l liaison) evidence(ctx context.Context, id events.StoryID) (forge.Evidence, error) {
	c, err := l.caseOf(ctx, id)
	return forge.Evidence{Name: forge.StoryName(id, l.policy.Board), Contract: c.Contract, Handoff: c.Handoff, Verdict: c.Verdict}, err
}

// put sets a branch of Landfall's own on the remote, or with no commit deletes it.
func (l liaison) put(ctx context.Context, branch string, commit events.SHA) error {
	return remoteFault(l.remote(l.policy).SetRefs(ctx, map[gitexec.Ref]events.SHA{gitexec.Branch(branch): commit}))
}
