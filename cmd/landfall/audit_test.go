package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/broker"
	"landfall/internal/fleettest"
	"landfall/lanes/audit"
)

// A tampering is a copy of a site whose store a test may change.
type tampering struct {
	*testing.T
	fleettest.Site
	// log is what the site's log held at first.
	log []events.Event
}

func (c tampering) run(name string, args ...string) string {
	output, err := c.Site.Run(name, args...)
	require.NoError(c, err)
	return output
}

func (c tampering) dir() string { return filepath.Join(c.Repo(), ".git", "landfall") }

func (c tampering) inStore(use func(jetstream.JetStream)) {
	conn, err := broker.Connect(c.Context(), broker.Options{Dir: c.dir()})
	require.NoError(c, err)
	defer conn.Close()
	js, err := jetstream.New(conn.NATS())
	require.NoError(c, err)
	use(js)
}

// nth returns the sequence of the nth event of a type, from 1.
func (c tampering) nth(n int, t events.Type) events.Seq {
	return slices.DeleteFunc(slices.Clone(c.log), func(e events.Event) bool { return e.Type() != t })[n-1].Seq
}

// store replaces the stored events. One without data is left as a hole.
func (c tampering) store(all []events.Event) {
	c.inStore(func(js jetstream.JetStream) {
		const name = "landfall-events-repo"
		require.NoError(c, js.DeleteStream(c.Context(), name))
		stream, err := js.CreateStream(c.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{"landfall.repo.events.*"}})
		require.NoError(c, err)
		for _, e := range all {
			hole := e.Data == nil
			if hole {
				e = c.log[0]
			}
			stored, err := events.Encode(e)
			require.NoError(c, err)
			ack, err := js.Publish(c.Context(), "landfall.repo.events."+string(e.Type()), stored)
			require.NoError(c, err)
			if hole {
				require.NoError(c, stream.DeleteMsg(c.Context(), ack.Sequence))
			}
		}
	})
}

// forge stores events with every hash made anew, and removes the witness, so that only git can tell.
func (c tampering) forge(all []events.Event) {
	var prev events.Digest
	for i := range all {
		all[i].Prev = prev
		stored, err := events.Encode(all[i])
		require.NoError(c, err)
		prev = events.DigestOf(stored)
	}
	c.store(all)
	require.NoError(c, os.Remove(broker.HeadFile(c.dir())))
}

func (c tampering) edited(seq events.Seq) []events.Event {
	all := slices.Clone(c.log)
	all[seq-1].Actor = "someone else"
	return all
}

// sealed returns the event that the nth landing's trailer names.
func (c tampering) sealed(n int) (seq events.Seq) {
	trailer := c.run("git", "log", "--format=%(trailers:key=Landfall-Log,valueonly)", fmt.Sprint("--grep=^Land S-", n))
	_, err := fmt.Sscan(strings.Fields(trailer)[1], &seq)
	require.NoError(c, err)
	return seq
}

// fails checks that audit --verify exits with 1, and names this first.
func (c tampering) fails(kind audit.FindingKind, seq events.Seq, says string) {
	var stderr bytes.Buffer
	cmd := c.Command("landfall", "audit", "--verify", "--json")
	cmd.Stderr = &stderr
	output, _ := cmd.Output()
	require.Equal(c, exitFailed, cmd.ProcessState.ExitCode(), "%s%s", output, &stderr)
	var found audit.Findings
	require.NoError(c, json.Unmarshal(output, &found), &stderr)
	require.Equal(c, kind, found.Faults[0].Kind, found.Faults)
	require.Equal(c, seq, found.Faults[0].Seq, found.Faults)
	require.Contains(c, stderr.String(), says)
}

var tamperings = map[string]func(c tampering){
	"an edited event": func(c tampering) {
		seq := c.nth(1, "verdict")
		c.store(c.edited(seq))
		c.fails(audit.FindingLog, seq, fmt.Sprint("damaged at event ", seq))
	},
	"an edited last event": func(c tampering) {
		seq := events.Seq(len(c.log))
		c.store(c.edited(seq))
		c.fails(audit.FindingLog, seq, "is not the one that was recorded")
	},
	"a dropped event": func(c tampering) {
		seq, all := c.nth(2, "handoff"), slices.Clone(c.log)
		all[seq-1].Data = nil
		c.store(all)
		c.fails(audit.FindingLog, seq, fmt.Sprintf("event %d is missing", seq))
	},
	"a cut tail": func(c tampering) {
		c.store(c.log[:len(c.log)-1])
		c.fails(audit.FindingLog, events.Seq(len(c.log)), "but had reached")
	},
	"a cut tail and no witness": func(c tampering) {
		seq := c.nth(2, "receipt")
		c.forge(slices.Clone(c.log[:seq]))
		c.fails(audit.FindingLog, seq+1, fmt.Sprintf("event %d is missing", seq+1))
	},
	"a tail cut just after the last seal": func(c tampering) {
		seq := c.nth(2, "swap_intent") - 1
		c.forge(slices.Clone(c.log[:seq]))
		c.fails(audit.FindingLog, c.sealed(2)+1, "has no swap for it")
	},
	"an edit with later hashes made anew": func(c tampering) {
		c.forge(c.edited(c.nth(1, "verdict")))
		c.fails(audit.FindingLog, 1, fmt.Sprintf("one of events 1 to %d was altered", c.sealed(1)))
	},
	"a forged log id": func(c tampering) {
		all := slices.Clone(c.log)
		all[0].Data = events.Opened{Format: events.Format, Log: "another"}
		c.forge(all)
		c.fails(audit.FindingLanding, c.nth(1, "swap_intent"), "was not landed from this log")
	},
	"a forged tree after the last seal": func(c tampering) {
		seq, all := c.nth(2, "swap_intent"), slices.Clone(c.log)
		intent := all[seq-1].Data.(events.SwapIntent)
		intent.To.Tree = all[c.nth(1, "swap_intent")-1].Data.(events.SwapIntent).To.Tree
		all[seq-1].Data = intent
		c.forge(all)
		c.fails(audit.FindingLanding, seq, "are not those that passed the gate")
	},
	"a broken promise": func(c tampering) {
		c.forge(append(slices.Clone(c.log), c.log[len(c.log)-1]))
		c.fails(audit.FindingPromise, events.Seq(len(c.log)+1), "breaks P3")
	},
	"a lost blob": func(c tampering) {
		seq := c.nth(1, "receipt")
		c.inStore(func(js jetstream.JetStream) {
			blobs, err := js.ObjectStore(c.Context(), "landfall-blobs-repo")
			require.NoError(c, err)
			require.NoError(c, blobs.Delete(c.Context(), string(events.TurnOf(c.log[seq-1].Data).Brief)))
		})
		c.fails(audit.FindingBlob, seq, "is missing or altered")
	},
	"a moved attempt": func(c tampering) {
		seq := c.nth(2, "receipt")
		receipt := c.log[seq-1].Data.(events.Receipt)
		c.run("git", "branch", "--force", receipt.Branch, string(receipt.Base))
		c.fails(audit.FindingBranch, seq, receipt.Branch+" no longer holds")
	},
	"a rewritten base": func(c tampering) {
		c.run("git", "reset", "--hard", "HEAD~1")
		c.run("git", "commit", "--amend", "--no-edit", "--date=2001-01-01T00:00:00")
		c.fails(audit.FindingLanding, c.nth(2, "swapped"), "the landing of S-2")
		c.run("landfall", "answer", "S-2", "its change is there")
		require.Contains(c, c.run("landfall", "audit", "--verify"), "a person has since dealt with that story")
	},
	"a gap that a person accepted": func(c tampering) {
		seq := c.nth(2, "receipt")
		gap := events.Event{Actor: "Operator", Data: events.Gap{Log: "after", Lost: events.Head{Seq: events.Seq(len(c.log))}, Reason: "restored"}}
		c.forge(append(slices.Clone(c.log[:seq]), gap))
		require.Contains(c, c.run("landfall", "audit", "--verify"), fmt.Sprintf("Land S-2: Story S-2 (landed within the gap at event %d)", seq+1))
	},
}

func TestVerifyNamesWhatWasChanged(t *testing.T) {
	t.Parallel()
	origin := tampering{T: t, Site: fleettest.Site{Dir: t.TempDir(), Binary: binary}}
	require.NoError(t, origin.Lay())
	require.NoError(t, origin.Story("S-1"))
	require.NoError(t, origin.Story("S-2", "depends_on: [S-1]"))
	require.NoError(t, origin.Commit("Add stories"))
	origin.run("landfall", "drive")
	require.Contains(t, origin.run("landfall", "audit", "--verify"), "2 landings: no fault")
	origin.inStore(func(js jetstream.JetStream) {
		stored, err := log.Open(t.Context(), js.Conn(), log.Options{Project: "repo"})
		require.NoError(t, err)
		require.NoError(t, stored.Read(t.Context(), events.Head{}, func(e events.Event) error {
			origin.log = append(origin.log, e)
			return nil
		}))
	})
	for name, tamper := range tamperings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := tampering{T: t, Site: fleettest.Site{Dir: t.TempDir(), Binary: binary}, log: origin.log}
			origin.run("cp", "-Rp", origin.Dir+"/.", c.Dir)
			tamper(c)
		})
	}
}
