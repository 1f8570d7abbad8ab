package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/rogpeppe/go-internal/testscript"

	"landfall/internal/forge/forgetest"
)

// TestGitHub runs the files in testdata/github, each against a GitHub of its own on loopback.
func TestGitHub(t *testing.T) { runScripts(t, "testdata/github", gitHubCommands(nil)) }

// A forgeAPI makes requests to a forge as one of the users in a script.
type forgeAPI struct {
	// repoURL is the repository's address in the API.
	repoURL string
	token   func(login string) string
}

func (api forgeAPI) call(login, method, path, body string) (string, error) {
	request, err := http.NewRequest(method, api.repoURL+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+api.token(login))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	reply, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil && response.StatusCode >= http.StatusBadRequest {
		err = errors.Newf("%s %s: %s %s", method, path, response.Status, reply)
	}
	return string(reply), err
}

// forgeCommands returns the script commands that act as a user of any forge:
//
//	as LOGIN METHOD PATH [JSON]    make a request, and print the reply
//	issue LOGIN TITLE [LINE...]    open an issue with a goal, a criterion and those lines
//	eventually PATH REGEXP         wait until what alice gets there matches, and print it
func forgeCommands(of func(*testscript.TestScript) forgeAPI) commands {
	return commands{
		"as": func(ts *testscript.TestScript, neg bool, args []string) {
			reply, err := of(ts).call(args[0], args[1], args[2], os.Expand(strings.Join(args[3:], " "), ts.Getenv))
			_, _ = fmt.Fprintln(ts.Stdout(), reply)
			if (err != nil) != neg {
				ts.Fatalf("the request ended with %v", err)
			}
		},
		"issue": func(ts *testscript.TestScript, _ bool, args []string) {
			body, _ := json.Marshal(map[string]string{"title": args[1], "body": issueBody(args[2:]...)})
			_, err := of(ts).call(args[0], http.MethodPost, "/issues", string(body))
			ts.Check(err)
		},
		"eventually": func(ts *testscript.TestScript, _ bool, args []string) {
			eventually(ts, func() error {
				reply, err := of(ts).call("alice", http.MethodGet, args[0], "")
				if err != nil || !regexp.MustCompile(args[1]).MatchString(reply) {
					return errors.Newf("the forge says %s (%v)", reply, err)
				}
				_, err = fmt.Fprintln(ts.Stdout(), reply)
				return err
			})
		},
	}
}

func issueBody(lines ...string) string {
	return "## Goal\r\nAdd the file.\r\n\r\n## Acceptance criteria\r\n- [ ] The file exists\r\n\r\n" + strings.Join(lines, "\r\n")
}

func eventually(ts *testscript.TestScript, holds func() error) {
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(50 * time.Millisecond) {
		err := holds()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			log, _ := siteOf(ts).Run("landfall", "events")
			ts.Fatalf("still not so after %s: %v\n%s", waitTimeout, err, log)
		}
	}
}

// gitHubCommands adds to forgeCommands:
//
//	github start        make origin, push main there, and point landfall.toml at the server, with bot's token
//	github fail FAULT   see forgetest.Fault
//	github flood N      have alice open N drafts
//	github idle N       wait until N requests of bot's in a row have been answered with 304
func gitHubCommands(inspect func(*forgetest.Call)) commands {
	var servers sync.Map
	server := func(ts *testscript.TestScript) *forgetest.Server {
		s, _ := servers.Load(ts)
		return s.(*forgetest.Server)
	}
	of := func(ts *testscript.TestScript) forgeAPI {
		return forgeAPI{server(ts).URL + "/repos/" + forgetest.Repo, func(login string) string { return login }}
	}
	all := forgeCommands(of)
	all["github"] = func(ts *testscript.TestScript, _ bool, args []string) {
		n, _ := strconv.Atoi(args[len(args)-1])
		switch args[0] {
		case "start":
			servers.Store(ts, startGitHub(ts, inspect))
		case "fail":
			server(ts).Fail(forgetest.Fault(args[1]))
		case "flood":
			body, _ := json.Marshal(map[string]any{"title": "One of many", "body": issueBody(), "labels": []string{"landfall:draft"}})
			for range n {
				_, err := of(ts).call("alice", http.MethodPost, "/issues", string(body))
				ts.Check(err)
			}
		case "idle":
			eventually(ts, func() error {
				statuses := server(ts).Statuses()
				if last := statuses[max(len(statuses)-n, 0):]; !slices.Equal(last, slices.Repeat([]int{http.StatusNotModified}, n)) {
					return errors.Newf("the last replies were %v", last)
				}
				return nil
			})
		}
	}
	return all
}

func startGitHub(ts *testscript.TestScript, inspect func(*forgetest.Call)) *forgetest.Server {
	site := siteOf(ts)
	origin := site.Dir + "/" + forgetest.Repo + ".git"
	server := forgetest.Start(origin, inspect)
	ts.Defer(server.Close)
	ts.Setenv("GITHUB_TOKEN", "bot")
	ts.Setenv("FORGE", server.URL)
	ts.Setenv("ORIGIN", origin)
	ts.Check(site.Configure(`remote = "origin"`, `poll = "150ms"`, fmt.Sprintf("forge.url = %q", server.URL)))
	ts.Check(site.Commit("Share the repository"))
	for _, args := range [][]string{{"init", "-q", "--bare", origin}, {"remote", "add", "origin", origin}, {"push", "-qu", "origin", "main"}} {
		ts.Check(ts.Exec("git", args...))
	}
	return server
}
