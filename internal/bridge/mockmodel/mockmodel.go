// Package mockmodel is a scripted model service for tests. It speaks enough of
// the Anthropic, OpenAI and Gemini APIs for the real agent programs to take whole
// turns against it on loopback.
//
// The name of the model says which role is asking: configure each role with Model.
package mockmodel

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"landfall/events"
)

// What every reply reports that it consumed. The counts do not overlap.
const (
	InputTokens     = 100
	CacheReadTokens = 40
	OutputTokens    = 20
)

// Key is the dummy API key that Environ sets.
const Key = "sk-mock-0123456789abcdefghij"

// A Step is one reply of the model. Set one field; Say may also accompany a tool call.
type Step struct {
	// Shell calls the program's shell tool, whether or not the program offered it.
	Shell string
	// Read calls the program's tool for reading a file.
	Read string
	// Say is text. By itself, it ends the turn.
	Say string
	// Answer ends the turn with a JSON object, by the program's tool for that if it has one.
	Answer string
	// Refuse fails the request.
	Refuse Refusal
	// Until is the reset that a UsageLimit names.
	Until time.Time
	// Hang holds the request open until the program goes away.
	Hang bool
}

// A Refusal is the HTTP status with which the mock fails a request.
type Refusal int

// The statuses that the agent programs tell apart.
const (
	BadRequest Refusal = http.StatusBadRequest
	BadLogin   Refusal = http.StatusUnauthorized
	UsageLimit Refusal = http.StatusTooManyRequests
	Outage     Refusal = http.StatusInternalServerError
)

// A Request is one call of the model.
type Request struct {
	Role events.Role
	// Step is how many tool results the conversation holds.
	Step int
	// Body is the whole request, as JSON: instructions, prompt, tools and their results.
	Body string
	// Credential is the key or token that came with it.
	Credential string
}

// A Script decides the model's reply. Turns that run side by side call it concurrently.
type Script func(Request) Step

// Steps is the script that takes these steps in every turn, and repeats the last.
func Steps(steps ...Step) Script {
	return func(r Request) Step { return steps[min(r.Step, len(steps)-1)] }
}

// A Server is a running mock.
type Server struct {
	URL string

	scripts  map[events.Role]Script
	mu       sync.Mutex
	requests []Request
	renewals atomic.Int32
}

// Start serves the scripts until the test ends.
func Start(t testing.TB, scripts map[events.Role]Script) *Server {
	s := &Server{scripts: scripts}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/messages", s.serve(anthropic()))
	mux.Handle("POST /v1/responses", s.serve(openAI()))
	mux.Handle("POST /v1beta/models/{model}", s.serve(gemini()))
	mux.HandleFunc("POST /oauth/token", s.renew)
	server := httptest.NewServer(s.asProxy(mux))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Requests returns the calls so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// A dialect is one provider's API.
type dialect struct {
	// toolResult occurs in a request once for each tool result.
	toolResult string
	reply      func(w io.Writer, r Request, step Step)
	refuse     func(h http.Header, step Step) object
}

type object = map[string]any

func (s *Server) serve(d dialect) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, err := read(r, d)
		script := s.scripts[request.Role]
		if err != nil || script == nil {
			http.Error(w, fmt.Sprintf("no script for the role %q: %v", request.Role, err), http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		s.requests = append(s.requests, request)
		s.mu.Unlock()
		step := script(request)
		switch {
		case step.Hang:
			<-r.Context().Done()
		case step.Refuse != 0:
			body := d.refuse(w.Header(), step)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(int(step.Refuse))
			_, _ = io.WriteString(w, encode(body))
		default:
			w.Header().Set("Content-Type", "text/event-stream")
			d.reply(w, request, step)
		}
	}
}

func read(r *http.Request, d dialect) (Request, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Request{}, err
	}
	var named struct{ Model string }
	named.Model, _, _ = strings.Cut(r.PathValue("model"), ":")
	err = json.Unmarshal(body, &named)
	return Request{
		Role:       events.Role(strings.TrimPrefix(named.Model, modelPrefix)),
		Step:       strings.Count(string(body), d.toolResult),
		Body:       string(body),
		Credential: r.Header.Get("X-Api-Key") + r.Header.Get("X-Goog-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
	}, err
}

// offers reports whether the request names a tool.
func (r Request) offers(tool string) bool { return strings.Contains(r.Body, `"name":"`+tool+`"`) }

// send writes one server-sent event. It ignores write errors: the test itself notices a program that has exited.
func send(w io.Writer, kind string, data object) {
	if kind != "" {
		data["type"] = kind
		_, _ = fmt.Fprintf(w, "event: %s\n", kind)
	}
	_, _ = fmt.Fprintf(w, "data: %s\n\n", encode(data))
}

func encode(value object) string {
	text, _ := json.Marshal(value)
	return string(text)
}
