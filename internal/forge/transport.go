package forge

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	requestTimeout = 20 * time.Second
	// maxReply bounds one reply, and maxCache all that are kept for conditional requests, in bytes.
	maxReply = 32 << 20
	maxCache = 256 << 20
	// limitPause is the first wait after a rate limit that names none. It doubles up to maxLimitPause.
	limitPause    = time.Minute
	maxLimitPause = time.Hour
)

// A transport follows GitHub's rules for API clients: one request at a time, a pause between writes, conditional reads,
// and no requests while a rate limit lasts.
type transport struct {
	api        *url.URL
	site       string
	writePause time.Duration

	mu        sync.Mutex
	token     string
	cache     map[string]cached
	cacheSize int
	lastWrite time.Time
	// limitedUntil is when the current rate limit ends, and limits counts consecutive rate-limited replies.
	limitedUntil time.Time
	limits       int
}

type cached struct {
	header http.Header
	body   []byte
}

// RoundTrip implements http.RoundTripper. It replaces a 304 reply with the cached one.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != t.api.Scheme || request.URL.Host != t.api.Host {
		return nil, &events.Fault{Kind: events.FaultDeclined, Message: t.site + " redirects to another host: check forge.url"}
	}
	token, err := t.credential(request.Context())
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.limitedUntil) {
		return nil, t.limitFault()
	}
	if request.Method != http.MethodGet {
		time.Sleep(time.Until(t.lastWrite.Add(t.writePause)))
		defer func() { t.lastWrite = time.Now() }()
	}
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	request = request.Clone(ctx)
	request.Header.Set("Authorization", "Bearer "+token)
	key := request.Method + " " + request.URL.String()
	known, isKnown := t.cache[key]
	if isKnown {
		request.Header.Set("If-None-Match", known.header.Get("ETag"))
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReply))
	if err = errors.CombineErrors(err, response.Body.Close()); err != nil {
		return nil, err
	}
	if t.recordRateLimit(response, body) {
		return nil, t.limitFault()
	}
	switch {
	case response.StatusCode/100 == 3 && response.Header.Get("Location") != "" && ctx.Value(followRedirects{}) == nil:
		return nil, errRedirected
	case response.StatusCode == http.StatusUnauthorized:
		t.token = "" // Read the token again next time, in case the operator has logged in again.
	case response.StatusCode == http.StatusNotModified && isKnown:
		response.StatusCode, response.Header, body = http.StatusOK, known.header.Clone(), known.body
	case response.StatusCode == http.StatusOK && request.Method == http.MethodGet && response.Header.Get("ETag") != "":
		t.cacheSize += len(body) - len(known.body)
		if t.cacheSize > maxCache {
			t.cache, t.cacheSize = map[string]cached{}, len(body)
		}
		t.cache[key] = cached{response.Header.Clone(), body}
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// recordRateLimit records how long a reply asks the client to wait, and reports whether it refused the request for that reason.
func (t *transport) recordRateLimit(response *http.Response, body []byte) (limited bool) {
	seconds := func(header string) int64 {
		n, _ := strconv.ParseInt(response.Header.Get(header), 10, 64)
		return n
	}
	spent := response.Header.Get("X-RateLimit-Remaining") == "0"
	limited = response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusForbidden &&
		(spent || seconds("Retry-After") > 0 || bytes.Contains(body, []byte("rate limit")))
	var pause time.Duration
	switch {
	case limited && seconds("Retry-After") > 0:
		pause = time.Duration(seconds("Retry-After")) * time.Second
	case spent:
		// The reset time is on the forge's clock, which may differ from this machine's.
		now, err := http.ParseTime(response.Header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		pause = max(time.Unix(seconds("X-RateLimit-Reset"), 0).Sub(now), time.Second)
	case limited:
		pause = limitPause << min(t.limits, 6)
	}
	t.limits++
	if !limited {
		t.limits = 0
	}
	t.limitedUntil = time.Now().Add(min(pause, maxLimitPause))
	return limited
}

func (t *transport) limitFault() error {
	until := t.limitedUntil.UTC()
	return &events.Fault{Kind: events.FaultRateLimit, Until: until, Message: t.site + "'s rate limit holds until " + until.Format("15:04:05 UTC")}
}

// credential returns the token in GITHUB_TOKEN, or else the one that gh has for the forge.
func (t *transport) credential(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token == "" {
		t.token = strings.TrimSpace(os.Getenv("GITHUB_TOKEN"))
	}
	if t.token == "" {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if out, err := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname", t.site).Output(); err == nil {
			t.token = strings.TrimSpace(string(out))
		}
	}
	if t.token == "" {
		return "", &events.Fault{Kind: events.FaultDenied, Message: "there is no token for " + t.site + ": export GITHUB_TOKEN, or run `gh auth login`"}
	}
	return t.token, nil
}
