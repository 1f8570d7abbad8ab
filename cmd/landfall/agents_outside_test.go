//go:build outside

package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/bridge/mockmodel"
	"landfall/internal/fleettest"
)

// Each real program delivers a story as the worker, confined, and judges that of the next program.
func TestOutsideRealAgentsDeliver(t *testing.T) {
	bridges := mockmodel.Bridges()
	for i, worker := range bridges {
		judge := bridges[(i+1)%len(bridges)]
		t.Run(fmt.Sprintf("%s judged by %s", worker, judge), func(t *testing.T) {
			t.Parallel()
			diffFile := regexp.MustCompile(`Its diff is in the file (\S+?\.diff)`)
			mock := mockmodel.Start(t, map[events.Role]mockmodel.Script{
				events.RoleWorker: mockmodel.Steps(
					mockmodel.Step{Say: "I will add it.", Shell: `echo PROOF >src/S-1.txt; echo 'test -f src/S-1.txt' >tests/S-1_test.sh; git add -A; git commit -qm 'By the agent'`},
					mockmodel.Step{Say: "Done with " + mockmodel.Key + ".\n" + `{"note": "added"}`},
				),
				events.RoleJudge: func(r mockmodel.Request) mockmodel.Step {
					if r.Step == 0 {
						return mockmodel.Step{Read: diffFile.FindStringSubmatch(r.Body)[1]}
					}
					return mockmodel.Step{Answer: fmt.Sprintf(
						`{"criteria": [{"n": 1, "met": %t, "evidence": "the diff"}], "reason": "read it", "verdict": "pass"}`, strings.Contains(r.Body, "+PROOF"))}
				},
			})
			site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
			require.NoError(t, site.Lay())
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
