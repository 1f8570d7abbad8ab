package main

import (
	"bufio"
	"context"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/web"
)

// markup is text that would run a script and add elements if it were ever rendered as HTML.
const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>`

// A dashboardSite is a site with a running `landfall web`.
type dashboardSite struct {
	testSite
	webResult
}

// newDashboardSite returns a site whose stories wait for approval, and whose agents write markup wherever they can.
func newDashboardSite(t *testing.T) *dashboardSite {
	t.Parallel()
	s := &dashboardSite{testSite: newTestSite(t)}
	s.checkAtEnd()
	require.NoError(t, s.Configure("merge.require_human_approval = true", "release.tag = 'r{n}'"))
	s.write("worker.sh", "implement; echo 'code "+markup+"' >>src/$LANDFALL_STORY.txt; commit; echo 'said "+markup+"'\n"+
		`echo '{"usage": [{"model": "m", "input_tokens": 700, "output_tokens": 50}]}'`)
	s.write("repo/stories/S-1.md", "---\nstatus: ready\n---\n# Title `"+markup+"`\n\n## Goal\nAdd it.\n\n## Acceptance criteria\n- [ ] It exists\n")
	require.NoError(t, s.Commit("Queue"))
	t.Cleanup(func() { _, _ = s.Run("landfall", "daemon", "stop") })
	return s
}

// drive runs until the fleet is quiet, whether or not something then waits for a person.
func (s *dashboardSite) drive() {
	cmd := s.Command("landfall", "drive")
	output, _ := cmd.CombinedOutput()
	require.Contains(s.t, []int{exitDone, exitWaiting}, cmd.ProcessState.ExitCode(), "%s", output)
}

func (s *dashboardSite) serve() {
	cmd := s.Command("landfall", "web", "--json")
	cmd.Stderr = s.t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, cmd.Start())
	s.t.Cleanup(func() {
		assert.NoError(s.t, cmd.Process.Signal(syscall.SIGTERM))
		assert.NoError(s.t, cmd.Wait())
	})
	require.NoError(s.t, json.NewDecoder(stdout).Decode(&s.webResult))
}

func (s *dashboardSite) send(method, address string, form url.Values, bearer string) (status int, body string) {
	request, err := http.NewRequest(method, address, strings.NewReader(form.Encode()))
	require.NoError(s.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "Bearer "+bearer)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(text)
}

func (s *dashboardSite) get(page string) string {
	status, body := s.send(http.MethodGet, s.URL+page, nil, "")
	require.Equal(s.t, http.StatusOK, status, body)
	return body
}

// await fetches a page each time its stream says to, until it holds the text.
func (s *dashboardSite) await(page, text string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), waitTimeout)
	defer cancel()
	body := s.get(page)
	stream := regexp.MustCompile(`data-changes="(.+?)"`).FindStringSubmatch(body)[1]
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+stream, nil)
	require.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	for lines := bufio.NewScanner(response.Body); !strings.Contains(body, text) && lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "data:") {
			body = s.get(page)
		}
	}
	require.Contains(s.t, body, text)
	return body
}

// form waits until a page has a form for the verb, and returns the fields of the first one, with text filled in.
func (s *dashboardSite) form(page, verb, text string) url.Values {
	s.t.Helper()
	start := `action="decide" class="` + verb + `"`
	_, form, _ := strings.Cut(s.await(page, start), start)
	form, _, _ = strings.Cut(form, "</form>")
	fields := url.Values{"text": {text}}
	for _, field := range regexp.MustCompile(`name="(\w+)" value="(.*?)"`).FindAllStringSubmatch(form, -1) {
		fields.Set(field[1], html.UnescapeString(field[2]))
	}
	return fields
}

func (s *dashboardSite) submit(form url.Values, wantStatus int, wantText string) {
	s.t.Helper()
	status, body := s.send(http.MethodPost, s.URL+"decide", form, "")
	require.Equal(s.t, wantStatus, status, body)
	require.Contains(s.t, html.UnescapeString(body), wantText)
}

func TestWebApprovesOnlyWhatItShowed(t *testing.T) {
	s := newDashboardSite(t)
	s.serve()
	s.drive()
	stale := s.form("", "approve", "")
	s.submit(s.form("", "reject", " "), http.StatusConflict, "a rejection needs a reason")
	s.submit(s.form("story?id=S-1", "reject", "rename it"), http.StatusOK, "rejected by Operator")
	s.drive()
	s.await("story?id=S-1", "attempt 2, the worker")
	fresh := s.form("", "approve", "")
	s.submit(stale, http.StatusConflict, "is not the candidate of S-1: "+fresh.Get("target")[:7]+" is")
	stale.Del("target")
	s.submit(stale, http.StatusConflict, "too short to name a commit")
	assert.Empty(t, s.landfall("events", "--type", "approval", "--json"))
	s.submit(fresh, http.StatusOK, "No daemon is running")
	s.submit(fresh, http.StatusConflict, "already approved")
	s.drive()

	story := s.await("story?id=S-1", "landed as")
	for _, text := range []string{"code " + markup, "said " + markup, "failing-first", "rename it"} {
		assert.Contains(t, html.UnescapeString(story), text)
	}
	pages := []string{"", "stories", "timeline", "story?id=S-1", "plans", "release"}
	for _, link := range regexp.MustCompile(`href="(output.+?)"`).FindAllStringSubmatch(story, -1) {
		pages = append(pages, html.UnescapeString(link[1]))
	}
	require.Greater(t, len(pages), 8)
	for _, page := range pages {
		assert.NotContains(t, s.get(page), "<img src=x", page)
	}
	timeline := s.get("timeline")
	for kind, n := range map[string]int{"turn": 2, "verify": 2, "judge": 2, "person": 2, "setback": 1, "train": 1, "apply": 1} {
		assert.Equal(t, n, strings.Count(timeline, `class="bar `+kind), kind)
	}
	assert.Contains(t, s.get("stories?q=TITLE&state=landed"), "story-S-1")
	assert.Contains(t, s.get("stories?state=held"), "No story matches")

	release := s.form("release", "approve", "")
	require.NoError(t, s.Commit("Later"))
	s.submit(release, http.StatusConflict, "is no longer the head of main")
	s.await("release", "to be tagged <code>r1</code>")
	s.submit(s.form("release", "approve", ""), http.StatusOK, ", to be tagged r1")
	s.submit(s.form("release", "cancel", ""), http.StatusOK, "was cancelled by Operator")

	s.landfall("gc", "--drop-transcripts", "0s")
	assert.Contains(t, s.await("story?id=S-1", "This transcript was dropped"), "on <code>refs/landfall/impl/")

	token, err := scrapeToken(s.TokenFile)
	require.NoError(t, err)
	_, metrics := s.send(http.MethodGet, s.Metrics, nil, token)
	for _, line := range []string{
		`landfall_lane_ceiling{lane="turns"} 7`, `landfall_lane_idle{code="no-work",lane="reviews"} 1`, `landfall_stories{state="landed"} 1`,
		`landfall_tokens_total{kind="input",role="worker"} 1400`, `landfall_driving 0`,
		`landfall_gate_duration_seconds_count{purpose="tests-on-base",result="red"} 4`,
	} {
		assert.Contains(t, metrics, line+"\n")
	}
}

func TestWebAnswersResumesAndFollowsATurn(t *testing.T) {
	s := newDashboardSite(t)
	s.write("worker-S-1-1.sh", `echo thinking; hold one; echo 'still at it'; hold two; echo '{"question": "Which file?"}'`)
	s.write("worker-S-1-2.sh", `echo '{"question": "Are you sure?"}'`)
	s.serve()
	token, err := scrapeToken(s.TokenFile)
	require.NoError(t, err)
	status, body := s.send(http.MethodGet, s.Health, nil, token)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, body, `"log_readable":true,"driving":false`)
	s.landfall("daemon", "start")
	status, _ = s.send(http.MethodGet, s.Health, nil, token)
	assert.Equal(t, http.StatusOK, status)

	assert.Contains(t, s.await("story?id=S-1", "thinking"), "still running")
	s.write("out/one.go", "")
	s.await("story?id=S-1", "still at it")
	s.write("out/two.go", "")
	first := s.form("", "answer", "That one")
	_, metrics := s.send(http.MethodGet, s.Metrics, nil, token)
	assert.Contains(t, metrics, `landfall_waits{code="question"} 1`)
	s.submit(first, http.StatusOK, "answered by Operator")
	s.await("", "<p>Are you sure?")
	s.submit(first, http.StatusConflict, "has no such open question")
	assert.Contains(t, s.landfall("events", "--type", "answer", "--json"), `"question":"Which file?","text":"That one"`)

	for _, target := range [][]string{{"S-1"}, {"--stage", "turns"}} {
		s.landfall(append([]string{"pause"}, target...)...)
		resume := s.form("", "resume", "")
		s.submit(resume, http.StatusOK, "resumed by Operator")
		s.landfall(append([]string{"pause"}, target...)...)
		s.submit(resume, http.StatusConflict, "is no longer stopped for that reason")
		s.submit(s.form("", "resume", ""), http.StatusOK, "resumed by Operator")
	}
}

func TestWebKeepsItsLinkOutOfFiles(t *testing.T) {
	s := newDashboardSite(t)
	server := s.spawn(s.Command("landfall", "web"))
	server.awaitOutput("web.link")
	server.stop()

	link, err := os.ReadFile(s.stateFile("web.link"))
	require.NoError(t, err)
	require.Regexp(t, `^http://127\.0\.0\.1:\d+/\w{26}/\n$`, string(link))
	assert.NotContains(t, server.printed(), strings.Split(string(link), "/")[3])
}

func TestWebRefusesUnauthorisedAndMalformedRequests(t *testing.T) {
	s := newDashboardSite(t)
	s.landfall("pause", "--stage", "turns")
	a := &app{dir: s.Repo()}
	defer a.close()
	f, err := a.fleet(t.Context())
	require.NoError(t, err)
	d := newDashboard(f, web.Options{ScrapeToken: "token", Hosts: []string{"fleet.example"}})
	head, home := f.Ledger.Head(), "http://127.0.0.1:1"+d.Path()

	for _, c := range []struct {
		name, address, header, form string
		want                        int
	}{
		{name: "the link", address: home, want: 200},
		{name: "the link without its slash", address: strings.TrimSuffix(home, "/"), want: 303},
		{name: "an allowed name", address: "http://Fleet.example:1" + d.Path(), want: 200},
		{name: "IPv6", address: "http://[::1]:1" + d.Path(), want: 200},
		{name: "another name", address: "http://other.example:1" + d.Path(), want: 421},
		{name: "no secret", address: "http://localhost/", want: 403},
		{name: "the stream without a secret", address: "http://localhost/changes", want: 403},
		{name: "the scrape token as the secret", address: "http://localhost/token/decide", header: "Authorization: Bearer token", form: "verb=resume", want: 403},
		{name: "metrics without the token", address: "http://localhost/metrics", want: 401},
		{name: "health with a wrong token", address: "http://localhost/healthz", header: "Authorization: Bearer other", want: 401},
		{name: "metrics with the token", address: "http://other.example/metrics", header: "Authorization: Bearer token", want: 200},
		{name: "a form from another site", address: home + "decide", header: "Sec-Fetch-Site: cross-site", form: "verb=resume", want: 403},
		{name: "a form from another port", address: home + "decide", header: "Origin: http://127.0.0.1:2", form: "verb=resume", want: 403},
		{name: "a decision by GET", address: home + "decide?verb=resume&stage=turns", want: 404},
		{name: "an unknown verb", address: home + "decide", form: "verb=land&story=S-1", want: 409},
		{name: "a gate that is not offered", address: home + "decide", form: "verb=approve&gate=publish&subject=worker&target=x", want: 409},
		{name: "a stop that is no number", address: home + "decide", form: "verb=answer&stop=x", want: 400},
		{name: "a form that is too long", address: home + "decide", form: "text=" + strings.Repeat("x", 1<<20), want: 400},
		{name: "an unknown story", address: home + "story?id=S-9", want: 404},
		{name: "an unknown plan", address: home + "plan?id=P-9", want: 404},
		{name: "a blob that is not the story's", address: home + "output?id=S-1&blob=abc", want: 404},
	} {
		request := httptest.NewRequest(map[bool]string{false: http.MethodGet, true: http.MethodPost}[c.form != ""], c.address, strings.NewReader(c.form))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			request.Header.Set(name, value)
		}
		response := httptest.NewRecorder()
		d.ServeHTTP(response, request)
		assert.Equal(t, c.want, response.Code, c.name)
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'", c.name)
		assert.Empty(t, response.Header().Get("Set-Cookie"), c.name)
	}
	assert.Equal(t, head, f.Ledger.Head())

	a.close()
	request, response := httptest.NewRequest(http.MethodGet, "/healthz", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer token")
	d.ServeHTTP(response, request)
	assert.Equal(t, http.StatusServiceUnavailable, response.Code)
	assert.Contains(t, response.Body.String(), `"log_readable":false`)
}

// BenchmarkWebOnALongLog times each page on a million events, beside a daemon. The first request is the one without a cache.
func BenchmarkWebOnALongLog(b *testing.B) {
	s := &dashboardSite{testSite: testSite{newSiteWithLongLog(b, b.TempDir(), 10_000, 1_000_000), b}}
	s.landfall("status")
	s.landfall("daemon", "start")
	b.Cleanup(func() { s.landfall("daemon", "stop") })
	s.serve()
	for _, page := range []string{"", "stories?page=50", "timeline", "timeline?page=250", "story?id=S-5002", "plans", "release"} {
		b.Run(page, func(b *testing.B) {
			began := time.Now()
			s.get(page)
			first := time.Since(began)
			for b.Loop() {
				s.get(page)
			}
			b.ReportMetric(float64(first.Milliseconds()), "first-ms")
		})
	}
}

func TestWebTakesAPlanThroughItsGates(t *testing.T) {
	s := newDashboardSite(t)
	s.write("planner.sh", `if once asked; then echo '{"questions": ["For whom?"]}'; exit; fi
		printf '%s\n' '{"prd": "## Objective\n`+markup+`\n## Users\nClerks.\n## Scope\nDraft '$LANDFALL_ATTEMPT'.\n## Success criteria\nIt works."}'`)
	s.landfall("cancel", "S-1")
	s.serve()
	s.landfall("daemon", "start")
	s.landfall("plan", "start", "Accept refunds")
	s.submit(s.form("", "answer", "Clerks"), http.StatusOK, "P-1 answered by Operator")
	stale := s.form("plan?id=P-1", "approve", "")
	s.submit(s.form("plan?id=P-1", "reject", "Too short"), http.StatusOK, "rejected by Operator")
	fresh := s.form("plan?id=P-1", "approve", "")
	s.submit(stale, http.StatusConflict, "is not the PRD of P-1")
	s.submit(fresh, http.StatusOK, "approved at the prd gate")
	plan := s.get("plan?id=P-1")
	assert.Contains(t, plan, html.EscapeString(markup))
	assert.Contains(t, plan, "For whom?")
	assert.Contains(t, s.get("plans"), "Accept refunds")
}

func TestWebShowsNoJobOfADeadDriverAsRunning(t *testing.T) {
	s := newDashboardSite(t)
	s.write("worker.sh", "echo thinking; hold turn")
	s.serve()
	drive := s.spawn(s.Command("landfall", "drive"))
	s.await("story?id=S-1", "still running")
	drive.kill()
	assert.NotContains(t, s.await("story?id=S-1", "drive died during its turn job"), "still running")
	assert.Contains(t, s.get(""), "drive died with 1 job under way")
}
