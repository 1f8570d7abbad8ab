//go:build outside

package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/bridge/mockmodel"
	"landfall/internal/fleettest"
)

// Each real agent program delivers a story as the worker, in the sandbox, once `landfall check` accepts it.
// The next program in the list judges it.
func TestOutsideRealAgentsDeliver(t *testing.T) {
	bridges := mockmodel.Bridges()
	for i, worker := range bridges {
		judge := bridges[(i+1)%len(bridges)]
		t.Run(fmt.Sprintf("%s judged by %s", worker, judge), func(t *testing.T) {
			t.Parallel()
			diffFile := regexp.MustCompile(`Its diff is in the file (\S+?\.diff)`)
			mock := mockmodel.Start(t, map[events.Role]mockmodel.Script{
				events.RoleWorker: mockmodel.Steps(
					mockmodel.Step{Say: "I will add it.", Shell: `echo PROOF >src/S-1.txt; echo 'test -f src/S-1.txt' >tests/S-1_test.sh; ` +
						`landfall check && git add -A && git commit -qm 'By the agent'`},
					mockmodel.Step{Say: "Done with " + mockmodel.Key + ".\n" + `{"note": "added"}`},
				),
				events.RoleJudge: func(r mockmodel.Request) mockmodel.Step {
					if r.Step == 0 {
						return mockmodel.Step{Read: diffFile.FindStringSubmatch(r.Body)[1]}
					}
					return mockmodel.Step{Answer: fmt.Sprintf(
						`{"criteria": [{"n": 1, "met": %t, "evidence": "the diff"}], "remarks": [], "reason": "read it", "verdict": "pass"}`, strings.Contains(r.Body, "+PROOF"))}
				},
			})
			site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
			require.NoError(t, site.Create())
			require.NoError(t, site.Story("S-1"))
			for role, bridge := range map[events.Role]events.Bridge{events.RoleWorker: worker, events.RoleJudge: judge} {
				require.NoError(t, site.Configure(fmt.Sprintf("%s = {bridge = %q, model = %q, command = ''}", role, bridge, mockmodel.Model(bridge, role))))
			}
			require.NoError(t, site.Commit("Add a story"))

			drive := site.Command("landfall", "drive")
			drive.Env = append(drive.Env, mock.Environ(t)...)
			output, err := drive.CombinedOutput()
			require.NoError(t, err, string(output))
			require.Contains(t, string(output), "1 story: 1 landed.")

			subject, err := site.Run("git", "log", "-1", "--format=%s", "main^^2")
			require.NoError(t, err)
			require.Equal(t, "By the agent\n", subject)
			line, err := site.Run("landfall", "events", "--json", "--type", "receipt")
			require.NoError(t, err)
			var receipt struct{ Data events.Receipt }
			require.NoError(t, json.Unmarshal([]byte(line), &receipt))
			require.EqualValues(t, 2*(mockmodel.InputTokens+mockmodel.CacheReadTokens+mockmodel.OutputTokens), receipt.Data.Usage.Tokens())
			logs, err := site.Run("landfall", "logs", "S-1")
			require.NoError(t, err)
			require.Contains(t, logs, "I will add it.")
			require.NotContains(t, logs, mockmodel.Key)
			require.NoError(t, site.Check())
		})
	}
}

// The two programs that accept an output schema each run an interview, write every document of a plan, and run a retro.
// The other two get the schema only in their prompt, so one role is enough to test them. All four vote.
func TestOutsideRealAgentsPlan(t *testing.T) {
	for bridge, other := range map[events.Bridge]events.Bridge{"claude": "gemini", "codex": "opencode"} {
		t.Run(string(bridge), func(t *testing.T) {
			t.Parallel()
			mock := mockmodel.Start(t, map[events.Role]mockmodel.Script{events.RolePlanner: planOrRetro, events.RoleVoter: voteOnWhatIsRead})
			site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
			require.NoError(t, site.Write("repo/src/money.txt", "PROOF"))
			require.NoError(t, site.Write("worker.sh", `if [ $LANDFALL_ATTEMPT = 3 ]; then deliver; else echo $LANDFALL_ATTEMPT >src/untested.txt; fi`))
			require.NoError(t, site.Create())
			require.NoError(t, site.Story("S-1"))
			agent := func(bridge events.Bridge, role events.Role) string {
				return fmt.Sprintf("bridge = %q, model = %q", bridge, mockmodel.Model(bridge, role))
			}
			require.NoError(t, site.Configure(
				fmt.Sprintf("planner = {%s, quorum = 2, voters = [{%s}, {%s}]}", agent(bridge, events.RolePlanner), agent(bridge, events.RoleVoter), agent(other, events.RoleVoter)),
				"resilience.max_consecutive_failures = 1"))
			require.NoError(t, site.Commit("Add a story"))
			landfall := landfallWith(t, site, mock.Environ(t))

			require.Contains(t, landfall("plan", "start", "--wait", "Accept refunds"), "Which currency?")
			landfall("plan", "answer", "--wait", "P-1", "Only euros")
			require.Equal(t, mockPRD, landfall("plan", "show", "P-1", "--document", "prd"))
			landfall("plan", "approve", "--wait", "P-1")
			require.Equal(t, mockDesign, landfall("plan", "show", "P-1", "--document", "design"))
			landfall("plan", "approve-design", "P-1")
			require.Contains(t, landfall("plan", "decompose", "P-1"), fmt.Sprint("Step ", mockStories))
			landfall("plan", "decompose", "P-1", "--create")
			drafts, err := filepath.Glob(filepath.Join(site.Repo(), "stories", "*.md"))
			require.NoError(t, err)
			require.Len(t, drafts, 1+mockStories)

			landfall("plan", "cancel", "P-1")
			landfall("drive")
			require.Contains(t, landfall("retro"), "+ Write a test first.")
			require.NoError(t, site.Check())
			for _, request := range mock.Requests() {
				require.Contains(t, request.Body, "additionalProperties", "the schema reaches the model")
				if bridge == "codex" && request.Role == events.RolePlanner {
					require.Contains(t, request.Body, `"type":"json_schema","strict":true`)
				}
			}
		})
	}
}

const (
	mockPRD     = "## Objective\nRefunds\n## Users\nClerks\n## Scope\nOnly euros (€)\n## Success criteria\n\"-4.50\" is read\n"
	mockDesign  = "Use @types/money, with:\n```json\n{\"sign\": \"-\"}\n```\n"
	mockStories = 2
)

// planOrRetro gives the answer that the prompt asks for.
func planOrRetro(r mockmodel.Request) mockmodel.Step {
	asks := func(text string) bool { return strings.Contains(r.Body, text) }
	answer := func(format string, args ...any) mockmodel.Step {
		return mockmodel.Step{Answer: fmt.Sprintf(format, args...)}
	}
	switch {
	case asks("You hold the retrospective"):
		return answer(`{"proposals": [{"role": "worker", "cites": [%s], "reason": "Tests are forgotten.", "profile": "Write a test first."}]}`,
			regexp.MustCompile(`Event (\d+): `).FindStringSubmatch(r.Body)[1])
	case asks("Split the design into stories"):
		stories := make([]string, mockStories)
		for i := range stories {
			stories[i] = fmt.Sprintf(`{"title": "Step %d", "goal": "Refunds are read.", "criteria": ["A test shows it"], `+
				`"notes": "", "areas": ["src/**"], "depends_on": [], "objections": []}`, i+1)
		}
		return answer(`{"questions": [], "stories": [%s]}`, strings.Join(stories, ", "))
	case asks("Write the technical design"):
		return answer(`{"questions": [], "design": %q}`, mockDesign)
	case asks("Only euros"):
		return answer(`{"questions": [], "prd": %q}`, mockPRD)
	default:
		return answer(`{"questions": ["Which currency?"], "prd": ""}`)
	}
}

// voteOnWhatIsRead votes for the design only if the agent program could read the repository.
func voteOnWhatIsRead(r mockmodel.Request) mockmodel.Step {
	switch {
	case r.Step == 0:
		return mockmodel.Step{Read: regexp.MustCompile(`The repository is in the folder ([^\\]+)`).FindStringSubmatch(r.Body)[1] + "/src/money.txt"}
	case strings.Contains(r.Body, "PROOF"):
		return mockmodel.Step{Answer: `{"objection": "", "vote": "for"}`}
	default:
		return mockmodel.Step{Answer: `{"objection": "I cannot read the repository.", "vote": "against"}`}
	}
}
