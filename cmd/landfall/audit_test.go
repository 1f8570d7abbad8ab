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
	"landfall/lanes/lanestest"
)

// A tamperedSite is a copy of a site whose store a test may change.
type tamperedSite struct {
	*testing.T
	fleettest.Site
	// log holds the site's events from before any tampering.
	log []events.Event
}

func (s tamperedSite) run(name string, args ...string) string {
	output, err := s.Site.Run(name, args...)
	require.NoError(s, err)
	return output
}

func (s tamperedSite) stateDir() string { return filepath.Join(s.Repo(), ".git", "landfall") }

// nth returns the sequence of the nth event of a type, from 1.
func (s tamperedSite) nth(n int, t events.Type) events.Seq {
	return slices.DeleteFunc(slices.Clone(s.log), func(e events.Event) bool { return e.Type() != t })[n-1].Seq
}

// store replaces the stored events. An event without data is stored and then deleted, which leaves a hole in the
// sequence.
func (s tamperedSite) store(all []events.Event) {
	lanestest.InStore(s.T, s.stateDir(), func(js jetstream.JetStream) {
		const name = "landfall-events-repo"
		require.NoError(s, js.DeleteStream(s.Context(), name))
		stream, err := js.CreateStream(s.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{"landfall.repo.events.*"}})
		require.NoError(s, err)
		for _, e := range all {
			hole := e.Data == nil
			if hole {
				e = s.log[0]
			}
			stored, err := events.Encode(e)
			require.NoError(s, err)
			ack, err := js.Publish(s.Context(), "landfall.repo.events."+string(e.Type()), stored)
			require.NoError(s, err)
			if hole {
				require.NoError(s, stream.DeleteMsg(s.Context(), ack.Sequence))
			}
		}
	})
}

// storeRehashed stores events with a recomputed hash chain and removes the log's head file, so that only the trailers
// in git can reveal the change.
func (s tamperedSite) storeRehashed(all []events.Event) {
	var prev events.Digest
	for i := range all {
		all[i].Prev = prev
		stored, err := events.Encode(all[i])
		require.NoError(s, err)
		prev = events.DigestOf(stored)
	}
	s.store(all)
	require.NoError(s, os.Remove(broker.HeadFile(s.stateDir())))
}

func (s tamperedSite) edited(seq events.Seq) []events.Event {
	all := slices.Clone(s.log)
	all[seq-1].Actor = "someone else"
	return all
}

// trailerSeq returns the sequence number in the Landfall-Log trailer of the nth landing.
func (s tamperedSite) trailerSeq(n int) (seq events.Seq) {
	trailer := s.run("git", "log", "--format=%(trailers:key=Landfall-Log,valueonly)", fmt.Sprint("--grep=^Land S-", n))
	_, err := fmt.Sscan(strings.Fields(trailer)[1], &seq)
	require.NoError(s, err)
	return seq
}

// requireFault checks that audit --verify exits with 1, and that its first fault has this kind, event and message.
func (s tamperedSite) requireFault(kind audit.FindingKind, seq events.Seq, message string) {
	var stderr bytes.Buffer
	cmd := s.Command("landfall", "audit", "--verify", "--json")
	cmd.Stderr = &stderr
	output, _ := cmd.Output()
	require.Equal(s, exitFailed, cmd.ProcessState.ExitCode(), "%s%s", output, &stderr)
	var found audit.Findings
	require.NoError(s, json.Unmarshal(output, &found), &stderr)
	require.Equal(s, kind, found.Faults[0].Kind, found.Faults)
	require.Equal(s, seq, found.Faults[0].Seq, found.Faults)
	require.Contains(s, stderr.String(), message)
}

var tamperings = map[string]func(site tamperedSite){
	"an edited event": func(site tamperedSite) {
		seq := site.nth(1, "verdict")
		site.store(site.edited(seq))
		site.requireFault(audit.FindingLog, seq, fmt.Sprint("damaged at event ", seq))
	},
	"an edited last event": func(site tamperedSite) {
		seq := events.Seq(len(site.log))
		site.store(site.edited(seq))
		site.requireFault(audit.FindingLog, seq, "is not the one that was recorded")
	},
	"a dropped event": func(site tamperedSite) {
		seq, all := site.nth(2, "handoff"), slices.Clone(site.log)
		all[seq-1].Data = nil
		site.store(all)
		site.requireFault(audit.FindingLog, seq, fmt.Sprintf("event %d is missing", seq))
	},
	"a cut tail": func(site tamperedSite) {
		site.store(site.log[:len(site.log)-1])
		site.requireFault(audit.FindingLog, events.Seq(len(site.log)), "but had reached")
	},
	"a cut tail and no head file": func(site tamperedSite) {
		seq := site.nth(2, "receipt")
		site.storeRehashed(slices.Clone(site.log[:seq]))
		site.requireFault(audit.FindingLog, seq+1, fmt.Sprintf("event %d is missing", seq+1))
	},
	"a tail cut just after the last trailer": func(site tamperedSite) {
		seq := site.nth(2, "swap_intent") - 1
		site.storeRehashed(slices.Clone(site.log[:seq]))
		site.requireFault(audit.FindingLog, site.trailerSeq(2)+1, "has no swap for it")
	},
	"an edit with later hashes recomputed": func(site tamperedSite) {
		site.storeRehashed(site.edited(site.nth(1, "verdict")))
		site.requireFault(audit.FindingLog, 1, fmt.Sprintf("one of events 1 to %d was altered", site.trailerSeq(1)))
	},
	"a forged log id": func(site tamperedSite) {
		all := slices.Clone(site.log)
		all[0].Data = events.Opened{Format: events.Format, Log: "another"}
		site.storeRehashed(all)
		site.requireFault(audit.FindingLanding, site.nth(1, "swap_intent"), "was not landed from this log")
	},
	"a forged tree after the last trailer": func(site tamperedSite) {
		seq, all := site.nth(2, "swap_intent"), slices.Clone(site.log)
		intent := all[seq-1].Data.(events.SwapIntent)
		intent.To.Tree = all[site.nth(1, "swap_intent")-1].Data.(events.SwapIntent).To.Tree
		all[seq-1].Data = intent
		site.storeRehashed(all)
		site.requireFault(audit.FindingLanding, seq, "are not those that passed the gate")
	},
	"a broken promise": func(site tamperedSite) {
		site.storeRehashed(append(slices.Clone(site.log), site.log[len(site.log)-1]))
		site.requireFault(audit.FindingPromise, events.Seq(len(site.log)+1), "breaks P3")
	},
	"a lost blob": func(site tamperedSite) {
		seq := site.nth(1, "receipt")
		lanestest.InStore(site.T, site.stateDir(), func(js jetstream.JetStream) {
			blobs, err := js.ObjectStore(site.Context(), "landfall-blobs-repo")
			require.NoError(site, err)
			require.NoError(site, blobs.Delete(site.Context(), string(events.TurnOf(site.log[seq-1].Data).Brief)))
		})
		site.requireFault(audit.FindingBlob, seq, "is missing or altered")
	},
	"a moved attempt": func(site tamperedSite) {
		seq := site.nth(2, "receipt")
		receipt := site.log[seq-1].Data.(events.Receipt)
		site.run("git", "branch", "--force", receipt.Branch, string(receipt.Base))
		site.requireFault(audit.FindingBranch, seq, receipt.Branch+" no longer holds")
	},
	"a rewritten base": func(site tamperedSite) {
		site.run("git", "reset", "--hard", "HEAD~1")
		site.run("git", "commit", "--amend", "--no-edit", "--date=2001-01-01T00:00:00")
		require.Contains(site, site.run("landfall", "audit", "--verify"), "has been rewritten, and holds 1 landing in other commits")
		site.run("git", "reset", "--hard", "HEAD~1")
		site.requireFault(audit.FindingLanding, site.nth(2, "swapped"), "the landing of S-2")
		site.run("landfall", "answer", "S-2", "its change is there")
		require.Contains(site, site.run("landfall", "audit", "--verify"), "a person has since dealt with that story")
	},
	"a gap that a person accepted": func(site tamperedSite) {
		seq := site.nth(2, "receipt")
		gap := events.Event{Actor: "Operator", Data: events.Gap{Log: "after", Lost: events.Head{Seq: events.Seq(len(site.log))}, Reason: "restored"}}
		site.storeRehashed(append(slices.Clone(site.log[:seq]), gap))
		require.Contains(site, site.run("landfall", "audit", "--verify"), fmt.Sprintf("Land S-2: Story S-2 (landed in lost events: see the gap at event %d)", seq+1))
	},
}

func TestVerifyNamesWhatWasChanged(t *testing.T) {
	t.Parallel()
	origin := tamperedSite{T: t, Site: fleettest.Site{Dir: t.TempDir(), Binary: binary}}
	require.NoError(t, origin.Create())
	require.NoError(t, origin.Story("S-1"))
	require.NoError(t, origin.Story("S-2", "depends_on: [S-1]"))
	require.NoError(t, origin.Commit("Add stories"))
	origin.run("landfall", "drive")
	require.Contains(t, origin.run("landfall", "audit", "--verify"), "2 landings: no fault")
	lanestest.InStore(origin.T, origin.stateDir(), func(js jetstream.JetStream) {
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
			site := tamperedSite{T: t, Site: fleettest.Site{Dir: t.TempDir(), Binary: binary}, log: origin.log}
			origin.run("cp", "-Rp", origin.Dir+"/.", site.Dir)
			tamper(site)
		})
	}
}
