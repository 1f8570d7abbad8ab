package mockmodel

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func post(t *testing.T, url, keyHeader, body string) (status int, reply string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set(keyHeader, Key)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode, string(text)
}

func TestEachDialectTakesOneStepForEachToolResult(t *testing.T) {
	for _, api := range []struct{ path, keyHeader, toolResult, shellTool string }{
		{"/v1/messages", "X-Api-Key", `{"type":"tool_result"}`, "Bash"},
		{"/v1/responses", "Authorization", `{"type":"function_call_output"}`, "exec_command"},
		{"/v1beta/models/mock-worker:streamGenerateContent", "X-Goog-Api-Key", `{"functionResponse":{}}`, "run_shell_command"},
	} {
		t.Run(api.path, func(t *testing.T) {
			s := Start(t, map[events.Role]Script{events.RoleWorker: Steps(Step{Shell: "make it"}, Step{Say: "All done."}, Step{Refuse: UsageLimit})})
			ask := func(toolResults int) (int, string) {
				return post(t, s.URL+api.path, api.keyHeader, `{"model":"mock-worker","input":[{}`+strings.Repeat(","+api.toolResult, toolResults)+"]}")
			}
			for step, want := range []string{`"name":"` + api.shellTool + `"`, "All done."} {
				status, reply := ask(step)
				assert.Equal(t, http.StatusOK, status)
				assert.Contains(t, reply, want)
				for line := range strings.Lines(reply) {
					data, isData := strings.CutPrefix(line, "data: ")
					assert.True(t, !isData || json.Valid([]byte(data)), line)
				}
			}
			status, _ := ask(5)
			assert.Equal(t, http.StatusTooManyRequests, status, "the last step is repeated")

			requests := s.Requests()
			require.Len(t, requests, 3)
			assert.Equal(t, Request{Role: events.RoleWorker, Step: 5, Body: requests[2].Body, Credential: Key}, requests[2])
		})
	}
}

func TestARoleWithoutAScriptIsRefused(t *testing.T) {
	status, reply := post(t, Start(t, nil).URL+"/v1/messages", "X-Api-Key", `{"model":"`+Model("claude", events.RoleJudge)+`"}`)
	assert.Equal(t, http.StatusBadRequest, status)
	assert.Contains(t, reply, `no script for the role "judge"`)
}

func TestALoginCanBeRenewedOnlyOnce(t *testing.T) {
	s := Start(t, nil)
	_, reply := post(t, s.URL+"/oauth/token", "Authorization", "")
	assert.Contains(t, reply, RenewedRefreshToken)
	status, _ := post(t, s.URL+"/oauth/token", "Authorization", "")
	assert.Equal(t, http.StatusUnauthorized, status)
	assert.Equal(t, 2, s.Renewals())
}
