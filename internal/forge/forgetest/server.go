// Package forgetest is a fake GitHub on loopback, for tests. It serves one repository, backed by a real bare git
// repository. A token is the login of its account, optionally followed by a colon and any text.
//
// It implements what is particular to GitHub: ETags, rate limits, cursors in page links, pull requests among the
// issues, check runs, dismissed reviews, links between issues, the effects of deleting a branch, and redirects.
package forgetest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Repo is the name that the repository starts with.
const Repo = "team/app"

// An Object is a JSON object.
type Object = map[string]any

// A Fault is a way in which the server can be made to fail.
type Fault string

// The faults. They affect only the requests of the account "bot".
const (
	None    Fault = "none"
	Down    Fault = "down"
	Revoked Fault = "revoked"
	// RateLimited is the primary rate limit, and Throttled a secondary one. Each names a wait of one second.
	RateLimited Fault = "spent"
	Throttled   Fault = "throttled"
	// DropReply carries out each request that creates something, and then hangs up without a reply.
	DropReply Fault = "mute"
)

// A Call is one request, with the reply that the server means to give.
type Call struct {
	*http.Request
	// Route is the path as GitHub's description spells it.
	Route, User string
	Sent        Object
	Status      int
	Reply       any
}

// A Server is the forge.
type Server struct {
	*httptest.Server
	gitDir string
	// inspect is called with each call before its reply is sent, and may change the reply.
	inspect func(*Call)

	mu sync.Mutex
	// repo is Repo until the repository is transferred.
	repo string
	// keepsBranches turns off the deletion of a pull request's branch when it is merged.
	keepsBranches bool
	fault         Fault
	statuses      []int
	issues        []*issue
	labels        []Object
	checks        map[string][]Object
	nextID        int
}

// Start serves the bare repository in gitDir. Inspect may be nil.
func Start(gitDir string, inspect func(*Call)) *Server {
	s := &Server{gitDir: gitDir, inspect: inspect, repo: Repo, checks: map[string][]Object{}}
	mux := http.NewServeMux()
	for pattern, handle := range s.routes() {
		method, route, _ := strings.Cut(pattern, " ")
		serve := func(w http.ResponseWriter, r *http.Request) { s.serve(w, &Call{Request: r, Route: route}, handle) }
		if route != "/user" {
			mux.HandleFunc(method+" "+repoByID+route, serve)
			route = "/repos/{owner}/{repo}" + route
		}
		mux.HandleFunc(method+" "+route, serve)
	}
	s.Server = httptest.NewServer(mux)
	return s
}

// Fail makes the server fail in one way until it is told another.
func (s *Server) Fail(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Statuses returns the status of each reply that the account "bot" has had so far.
func (s *Server) Statuses() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.statuses)
}

type handler func(c *Call, header http.Header) (status int, reply any)

func (s *Server) serve(w http.ResponseWriter, c *Call, handle handler) {
	text, _ := io.ReadAll(c.Body)
	_ = json.Unmarshal(text, &c.Sent)
	c.User, _, _ = strings.Cut(strings.TrimPrefix(c.Header.Get("Authorization"), "Bearer "), ":")
	s.mu.Lock()
	defer s.mu.Unlock()
	fault := None
	if c.User == "bot" {
		fault = s.fault
		defer func() { s.statuses = append(s.statuses, c.Status) }()
	}
	c.Status, c.Reply = refuse(fault, w.Header())
	if c.Status == 0 {
		c.Status, c.Reply = s.redirect(c, w.Header())
	}
	if c.Status == 0 {
		if body, _ := c.Sent["body"].(string); len([]rune(body)) > 65536 {
			c.Status, c.Reply = problem(http.StatusUnprocessableEntity, "body is too long (maximum is 65536 characters)")
		} else {
			c.Status, c.Reply = handle(c, w.Header())
		}
		if s.inspect != nil {
			s.inspect(c)
		}
	}
	if fault == DropReply && c.Status == http.StatusCreated {
		panic(http.ErrAbortHandler)
	}
	reply, _ := json.Marshal(c.Reply)
	if tag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(reply)); c.Method == http.MethodGet && c.Status == http.StatusOK {
		w.Header().Set("ETag", tag)
		if c.Header.Get("If-None-Match") == tag {
			c.Status = http.StatusNotModified
			w.Header().Del("Link")
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(c.Status)
	_, _ = w.Write(reply)
}

func refuse(fault Fault, header http.Header) (int, any) {
	switch fault {
	case Down:
		return problem(http.StatusBadGateway, "Server Error")
	case Revoked:
		return problem(http.StatusUnauthorized, "Bad credentials")
	case RateLimited:
		header.Set("X-RateLimit-Remaining", "0")
		header.Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Unix()+1, 10))
		return problem(http.StatusForbidden, "API rate limit exceeded")
	case Throttled:
		header.Set("Retry-After", "1")
		return problem(http.StatusTooManyRequests, "You have exceeded a secondary rate limit")
	default:
		return 0, nil
	}
}

func problem(status int, message string) (int, any) {
	return status, Object{"message": message, "documentation_url": "https://docs.github.com/rest"}
}

// page returns the page of items that a call asks for, and links to the next.
func page(c *Call, header http.Header, items []Object) []Object {
	query := c.URL.Query()
	number, size := 1, 30
	_, _ = fmt.Sscan(query.Get("page"), &number)
	_, _ = fmt.Sscan(query.Get("per_page"), &size)
	from, to := min((number-1)*size, len(items)), min(number*size, len(items))
	if to < len(items) {
		query.Set("page", strconv.Itoa(number+1))
		if strings.HasSuffix(c.Route, "/issues") {
			query.Set("after", fmt.Sprint("cursor", to))
		}
		header.Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, c.Host, c.URL.Path, query.Encode()))
	}
	return append([]Object{}, items[from:to]...)
}

// git returns the output of a command in the repository, or "" if it fails.
func (s *Server) git(args ...string) string { return s.gitWith(nil, args...) }

// gitWith is git with further variables in its environment.
func (s *Server) gitWith(env []string, args ...string) string {
	cmd := exec.Command("git", append([]string{"-c", "user.name=Forge", "-c", "user.email=forge@example.com", "--git-dir", s.gitDir}, args...)...)
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return string(bytes.TrimSpace(out))
}

func (s *Server) id() int {
	s.nextID++
	return s.nextID
}

func user(login string) Object { return Object{"login": login, "type": "User"} }
